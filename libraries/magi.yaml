# MagiAttention. Strategy magi is the library itself; the others are the baselines of its benchmark,
# which are later copies of LongCA-bench's.
base: longca
title: MagiAttention
aliases: [magi-attention, magiattention]
versions: [2c64135]
costs: magi
nccl_version: 2.27
benchmark: magi

habits:
  compute_streams: 1

overrides:
  - when: {strategy: loongtrain}
    habits: {merges: each_step}
  - when: {strategy: magi}
    reset: true
    habits: {urgent_transfers: true, reserved_sms: 4, kernel_sums: true}

offers:
  - strategies: ulysses
    masks: &masks [full, causal, full_document, causal_document]
    kernels: [fa3, cudnn]
    repeats_kv_heads: true
  - strategies: [ring, allgather, usp, loongtrain, hybrid]
    layouts: zigzag
    masks: *masks
    kernels: [fa3, cudnn]
  - strategies: magi
    masks: static
    kernels: [ffa, ffa_fa4]
    sink_kernels: [ffa, ffa_fa4]

launch:
  - when: {strategy: magi}
    framework: MagiAttention
    settings:
      - chunk_size={chunk}, cp_group=<{ring} ranks>,
      - dist_attn_config=DistAttnConfig(overlap_config=OverlapConfig(degree={stages}))
    environment:
      - CUDA_DEVICE_MAX_CONNECTIONS=8
      - NCCL_CGA_CLUSTER_SIZE=1
      - TORCH_NCCL_HIGH_PRIORITY=1
