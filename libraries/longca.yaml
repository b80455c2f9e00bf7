# LongCA-bench's five mechanisms. Its ring is modelled on TransformerEngine's.
title: LongCA-bench
versions: [22683e3]
costs: longca
nccl_version: 2.26
benchmark: longca

habits:
  joins_kv: true
  joins_gradients: true
  keeps_blocks: true
  compute_streams: 2
  copies_halves: true
  strips_padding: true
  blocking_exchanges: true
  second_copy: both
  merges: after_loop
  merge_launches: 6
  merge_kernel: true
  sums_in_fp32: false
  gradient_route: reversed
  paired: true
  gathers_visible_keys: true

overrides:
  # TransformerEngine's call of cuDNN takes padded offsets directly, and clears its outputs first.
  - when: {kernel: cudnn}
    habits: {strips_padding: false, zeroes_outputs: true}
  - when: {strategy: loongtrain}
    habits: {gradient_route: through_window, keeps_blocks: false}

offers:
  - strategies: ulysses
    masks: &masks [full, causal, full_document, causal_document]
    kernels: [fa3, cudnn]
    repeats_kv_heads: true
  - strategies: [ring, allgather, usp, loongtrain]
    layouts: zigzag
    masks: *masks
    kernels: [fa3, cudnn]
