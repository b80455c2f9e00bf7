# xDiT (xfuser), for inference: Ulysses around PyTorch's ring, unbalanced and fed by an all-gather.
title: xDiT
aliases: [xfuser]
versions: [0.7]
costs: pytorch
nccl_version: 2.28
inference: true

habits:
  rotation: all_gather
  rejoins_kv: true
  blocking_exchanges: true
  second_copy: both
  merge_temporaries: 3
  merge_launches: 5
  keeps_widened_part: true

offers:
  - strategies: [ulysses, ring, usp]
    layouts: contiguous
    masks: [full, causal]
    kernels: [cudnn, fa3, fa2]

refuses:
  - when: {grouped_heads: true}
    key: kv_heads
    reason: must equal heads, as xDiT's repetition of KV heads is not modelled
  - when: {tensor_parallel: ">1"}
    key: tensor_parallel
    reason: must be 1, as xDiT is not modelled beside tensor parallelism
  - when: {placement: context_first, ulysses: ">1", ring: ">1"}
    key: placement
    reason: must be head_first, as xDiT gives Ulysses the neighbouring ranks

launch:
  - framework: xDiT
    words:
      backend:
        - {text: cudnn, when: {kernel: cudnn}}
        - {text: flash_3, when: {kernel: fa3}}
        - sdpa_flash
    settings:
      - --ulysses_degree {ulysses}
      - --ring_degree {ring}
      - --attention_backend {backend}
