# The dense-kernel comparison of LongCA-bench (arXiv 2510.17896): seven kernels on twelve masks, on
# one H100. A kernel that cannot run a mask gives its reason. Add --kv-heads 64 for the MHA figures.
#   ringcast sweep scenarios/longca-kernels.yaml \
#     --vary mask=full,causal,full_sliding_window,causal_sliding_window,full_document,causal_document,share_question,causal_blockwise,global_sliding,prefix_lm_causal,prefix_lm_document,block_causal_document \
#     --vary kernel=naive,sdpa,fa2,fa3,cudnn,flex,flash_mask \
#     --vary tokens=1K..8K,16K..48K:+8K --report kernels.html
cluster: dgx-h100
implementation: longca
benchmark: longca
gpus: 1
tokens: 8K
heads: 64
kv_heads: 8
head_dim: 128
