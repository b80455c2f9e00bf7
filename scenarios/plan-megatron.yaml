# What should Megatron-LM run for Qwen2.5-14B at 256K tokens on 32 H100s? Its 40 heads rule out
# Ulysses alone.
#   ringcast plan scenarios/plan-megatron.yaml
model: qwen2.5-14b
cluster: dgx-h100
gpus: 32
tokens: 256K
implementation: transformer-engine
