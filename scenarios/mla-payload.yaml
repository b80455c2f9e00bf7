# Should a ring send DeepSeek's K and V, 5,120 values a token, or the 576 that they are made from?
#   ringcast sweep scenarios/mla-payload.yaml --vary gpus=8,32 --vary mla_payload=expanded,latent
model: deepseek-v2-lite
cluster: dgx-h100
gpus: 32
tokens_per_gpu: 4K
strategy: ring
