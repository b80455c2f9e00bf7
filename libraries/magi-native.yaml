# MagiAttention with its own group-cast kernels in place of NCCL's all-to-all.
base: magi
costs: magi-native

habits:
  native_cast: true
  reserved_sms: 0

offers:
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
