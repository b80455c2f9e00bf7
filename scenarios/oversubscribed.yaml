# What does a 4:1 oversubscribed spine cost, with two nodes under each leaf switch?
#   ringcast sweep scenarios/oversubscribed.yaml --vary strategy=ring,usp,ulysses \
#     --vary oversubscription=1,4
model: llama3-70b
cluster: dgx-h100
gpus: 64
tokens: 256K
fabric: leaf_spine
nodes_per_leaf: 2
oversubscription: 4
