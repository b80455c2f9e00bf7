# What does one NVLink domain of 72 GPUs gain over nodes of 8? The GPUs stay the same, and each
# point takes its best split.
#   ringcast sweep scenarios/nvl72.yaml --vary nvlink_domain=8,72 --vary tokens=128K..1M --plan
model: llama3-70b
cluster: gb200-nvl72
gpus: 64
tokens: 256K
