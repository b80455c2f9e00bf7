# yunchang (long-context-attention), the library of the USP paper.
base: ring-flash-attn
title: yunchang
aliases: [long-context-attention]
versions: [b93c30e]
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

launch:
  - framework: yunchang
    words:
      ring_type:
        - {text: zigzag, when: {layout: zigzag}}
        - {text: strip, when: {layout: striped}}
        - basic
      attn_type:
        - {text: AttnType.FA3, when: {kernel: fa3}}
        - AttnType.FA
      ulysses_low:
        - {text: "True", when: {placement: head_first}}
        - "False"
    settings:
      - set_seq_parallel_pg({ulysses}, {ring}, rank, world_size, use_ulysses_low={ulysses_low})
      - when: {strategy: ulysses}
        text: UlyssesAttention(PROCESS_GROUP.ULYSSES_PG, attn_type={attn_type})
      - unless: {strategy: ulysses}
        text: LongContextAttention(ring_impl_type="{ring_type}", attn_type={attn_type})
    environment: CUDA_DEVICE_MAX_CONNECTIONS=1
    notes:
      - Shard the inputs with EXTRACT_FUNC_DICT["{ring_type}"].
