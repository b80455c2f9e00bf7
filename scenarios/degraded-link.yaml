# One NIC of 64 has come up at an eighth of its speed. Which strategies notice?
#   ringcast sweep scenarios/degraded-link.yaml --vary strategy=ring,usp,ulysses \
#     --vary slow_links=none,nic8:50Gb/s
model: llama3-70b
cluster: dgx-h100
gpus: 64
tokens: 256K
slow_links: nic8:50Gb/s
