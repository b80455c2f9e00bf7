# MagiAttention with its own group-cast kernels in place of NCCL's all-to-all.
base: magi
costs: magi-native

habits:
  native_cast: true
  reserved_sms: 0

offers:
  - strategies: magi
    masks: static
    kernels: [ffa, ffa_fa4]
    sink_kernels: [ffa, ffa_fa4]

launch:
  - framework: MagiAttention
    settings:
      - chunk_size={chunk}, cp_group=<{ring} ranks>,
      - dist_attn_config=DistAttnConfig(overlap_config=OverlapConfig(degree={stages}))
    environment:
      - CUDA_DEVICE_MAX_CONNECTIONS=8
      - NCCL_CGA_CLUSTER_SIZE=1
      - TORCH_NCCL_HIGH_PRIORITY=1
      - MAGI_ATTENTION_NATIVE_GRPCOLL=1
