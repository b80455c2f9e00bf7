# What does a training step of gpt-oss-120b cost? Every other layer has a window of 128 tokens,
# which TransformerEngine's ring cannot run.
#   ringcast plan scenarios/gpt-oss-step.yaml
model: gpt-oss-120b
cluster: dgx-h200
gpus: 32
tokens: 256K
implementation: transformer-engine
