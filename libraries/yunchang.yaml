# yunchang (long-context-attention), the library of the USP paper.
base: ring-flash-attn
title: yunchang
aliases: [long-context-attention]
versions:
  - b93c30e  # April 2024, as in the paper.
  - 0.6.4  # Has FlashAttention 3, and attn_type to choose it.
costs: yunchang
nccl_version: 2.18

offers:
  - strategies: ulysses
    masks: [full, causal, full_sliding_window, causal_sliding_window]
    kernels: [fa2, fa3]
  - strategies: [ring, usp]
    layouts: [zigzag, contiguous, striped]
    masks: causal
    kernels: [fa2, fa3]
  - strategies: [ring, usp]
    layouts: contiguous
    masks: full
    kernels: [fa2, fa3]

refuses:
  - before: 0.6.4
    when: {kernel: fa3}
    key: kernel
    reason: is not one that yunchang calls
  - when: {kernel: fa3, strategy: [ring, usp], causal: true}
    key: kernel
    reason: would compute the wrong attention, as yunchang's ring never passes it the causal flag
  - when: {kernel: fa3, windowed: true}
    key: kernel
    reason: would compute the wrong attention, as yunchang never passes it the window
  - when: {tensor_parallel: ">1"}
    key: tensor_parallel
    reason: must be 1 under yunchang, which builds its groups from consecutive ranks

launch:
  - framework: yunchang
    words:
      ring_type:
        - {text: zigzag, when: {layout: zigzag}}
        - {text: strip, when: {layout: striped}}
        - basic
      attn_type:
        - {text: ", attn_type=AttnType.FA3", when: {kernel: fa3}}
        - {text: ", attn_type=AttnType.FA", since: 0.6.4}
      # The basic and strip functions cut by this number, and a ring's rank must hold one stretch.
      shard:
        - text: rank % {ring} * {ulysses} + rank // {ring} % {ulysses}
          when: {placement: context_first}
        - rank % {context}
      ulysses_low:
        - {text: "True", when: {placement: head_first}}
        - "False"
    settings:
      - set_seq_parallel_pg({ulysses}, {ring}, rank, world_size, use_ulysses_low={ulysses_low})
      - when: {strategy: ulysses}
        text: UlyssesAttention(PROCESS_GROUP.ULYSSES_PG{attn_type})
      - unless: {strategy: ulysses}
        text: LongContextAttention(ring_impl_type="{ring_type}"{attn_type})
      - EXTRACT_FUNC_DICT["{ring_type}"](x, {shard}, {context}, rd={ring}, ud={ulysses})
    environment: CUDA_DEVICE_MAX_CONNECTIONS=1
    notes:
      - The last line gives a rank its shard of x, which is Q, K or V; pad x to {rounded_tokens} tokens.
