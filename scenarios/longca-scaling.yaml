# The scaling figures of LongCA-bench (arXiv 2510.17896): four mechanisms on four masks, from 8 to
# 96 H100s with 8K tokens each. The paper does not describe its network; this assumes a DGX's.
#   ringcast sweep scenarios/longca-scaling.yaml \
#     --vary mask=full,causal,full_document,causal_document \
#     --vary strategy=ulysses,ring,usp,loongtrain --vary gpus=8..64,96 --report scaling.html
cluster: dgx-h100
implementation: longca
benchmark: longca
gpus: 96
tokens_per_gpu: 8K
heads: 64
kv_heads: 8
head_dim: 128
