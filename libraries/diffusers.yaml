# Hugging Face diffusers. Its ring all-gathers K and V, and then attends to one block at a time.
title: diffusers
versions: [0.44]
costs: pytorch
nccl_version: 2.28

habits:
  rotation: all_gather
  blocking_exchanges: true
  second_copy: to_tokens
  # The same merge as PyTorch's.
  merge_temporaries: 3
  merge_launches: 5
  keeps_widened_part: true

offers:
  - strategies: [ulysses, ring, usp]
    layouts: contiguous
    masks: full
    kernels: [cudnn, fa2]

refuses:
  - when: {grouped_heads: true}
    key: kv_heads
    reason: must equal heads, as diffusers refuses grouped-query attention when it is split
  - when: {tensor_parallel: ">1"}
    key: tensor_parallel
    reason: must be 1, as diffusers is not modelled beside tensor parallelism
  - when: {placement: context_first, ulysses: ">1", ring: ">1"}
    key: placement
    reason: must be head_first, as diffusers gives Ulysses the neighbouring ranks

launch:
  - framework: diffusers
    words:
      backend: [{text: _native_cudnn, when: {kernel: cudnn}}, _native_flash]
    settings:
      - transformer.set_attention_backend("{backend}")
      - when: {context: ">1"}
        text: >-
          transformer.enable_parallelism(config=ContextParallelConfig(ulysses_degree={ulysses},
          ring_degree={ring}))
    notes:
      - when: {ring: ">2"}
        text: >-
          USE THIS FOR INFERENCE ONLY. With ring_degree above 2, diffusers 0.44 computes wrong
          gradients for K and V. To train, give ulysses so that the ring has at most 2 ranks.
      - The image's and the text's tokens must each be a multiple of {context}.
