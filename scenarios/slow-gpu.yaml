# One GPU of 64 is throttled. How much of its loss does the whole job take?
#   ringcast sweep scenarios/slow-gpu.yaml --vary slow_gpus=none,11:0.9,11:0.7
model: llama3-70b
cluster: dgx-h100
gpus: 64
tokens: 256K
slow_gpus: 11:0.7
