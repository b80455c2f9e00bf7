# Which split suits a torus, where an all-to-all crosses several links and a ring need not?
#   ringcast plan scenarios/torus.yaml
model: llama3-8b
cluster: clusters/torus-4x4.yaml
gpus: 16
tokens: 64K
