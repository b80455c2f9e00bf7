# Which network is worth paying for, from 100 to 1600 Gb/s a GPU?
#   ringcast sweep scenarios/nic-speed.yaml --vary strategy=ring,usp,ulysses \
#     --vary nic_bandwidth=100Gb/s..1600Gb/s --break-even nic_bandwidth
model: llama3-70b
cluster: dgx-h100
gpus: 64
tokens: 256K
