# What does a training step of gpt-oss-20b cost? Every other layer has a window of 128 tokens, and
# every layer has attention sinks. TransformerEngine runs those only with an all-to-all, so the 8 KV
# heads allow at most 8 GPUs for one sequence.
#   ringcast plan scenarios/gpt-oss-step.yaml
model: gpt-oss-20b
cluster: dgx-h200
gpus: 8
tokens: 256K
implementation: transformer-engine
