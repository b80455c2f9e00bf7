# MagiAttention. Strategy magi is the library itself; the others are the baselines of its benchmark,
# which are later copies of LongCA-bench's.
base: longca
title: MagiAttention
aliases: [magi-attention, magiattention]
versions:
  - 09fc31b  # February 2026, when its benchmark was published.
  - 2c64135  # Shortens the chunk until every rank has eight.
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
    before: 2c64135
    masks: static
    kernels: &ffa [ffa, ffa_fa4]
    sink_kernels: *ffa
  - strategies: magi
    since: 2c64135
    masks: static
    kernels: *ffa
    sink_kernels: *ffa
    least_chunks: 8

launch:
  - when: {strategy: magi}
    framework: MagiAttention
    words:
      rdma_bytes: [{text: int(5e9), when: {ring_leaves_node: true}}, "0"]
    settings:
      - cp_group_or_mesh=<{ring} ranks>,
      - {text: "chunk_size={chunk},", before: 2c64135}
      - dist_attn_config=DistAttnConfig(
      - {text: "dispatch_config=DispatchConfig(chunk_size={chunk}),", since: 2c64135}
      - overlap_config=OverlapConfig(degree={stages}),
      - when: {native_cast: true}
        text: >-
          grpcoll_config=GrpCollConfig(num_sms=48, num_nvl_bytes=int(5e9),
          num_rdma_bytes={rdma_bytes}),
      - )
    environment:
      - CUDA_DEVICE_MAX_CONNECTIONS=8
      - NCCL_CGA_CLUSTER_SIZE=1
      - TORCH_NCCL_HIGH_PRIORITY=1
      - {text: MAGI_ATTENTION_NATIVE_GRPCOLL=1, when: {native_cast: true}}
      - {text: MAGI_ATTENTION_FA4_BACKEND=1, when: {kernel: ffa_fa4}, before: 2c64135}
      - {text: MAGI_ATTENTION_KERNEL_BACKEND=fa4, when: {kernel: ffa_fa4}, since: 2c64135}
    notes:
      - when: {native_cast: true}
        text: >-
          GrpCollConfig is that of MagiAttention's benchmark. Each of its buffers takes 5 GB of every
          GPU, which the predicted memory leaves out.
      - when: {tensor_parallel: ">1"}
        text: >-
          That is one of {tensor_parallel} context groups, whose members are {tensor_parallel} ranks
          apart: tensor parallelism takes neighbouring ranks.
