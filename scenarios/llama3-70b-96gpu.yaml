# How long does one attention layer of Llama 3 70B take at 768K tokens on 96 H100s?
cluster: dgx-h100
gpus: 96
tokens: 768K
heads: 64
kv_heads: 8
head_dim: 128
mask: causal
strategy: usp
ulysses: 8  # An all-to-all inside each node, and a ring of 12 across them.
