# zhuzilin's ring-flash-attention, whose ring yunchang and InternEvo both adapt.
title: ring-flash-attention
aliases: [ring-flash-attention]
versions: [1342b84]
costs: ring-flash-attn
nccl_version: 2.21

habits:
  blocking_exchanges: true
  second_copy: both
  merge_launches: 3
  merge_temporaries: 3  # The widened part, its difference from the sum, and that scaled.
  gradient_wire: fp32
  one_communicator: true
  contiguous_per_document: true

overrides:
  # The Llama 3 variant splits the pack, not each document.
  - when: {strategy: [allgather, ulysses]}
    habits: {contiguous_per_document: false}

offers:
  - {strategies: ring, layouts: [zigzag, contiguous, striped], masks: causal, kernels: fa2}
  - {strategies: ring, layouts: [zigzag, contiguous], masks: causal_document, kernels: fa2}
  - {strategies: ring, layouts: contiguous, masks: [full, full_document], kernels: fa2}
  - {strategies: allgather, layouts: contiguous, masks: regular, kernels: fa2}

launch:
  - framework: ring-flash-attention
    words:
      method:
        - {text: llama3, when: {strategy: allgather}}
        - {text: zigzag_ring, when: {layout: zigzag}}
        - {text: stripe, when: {layout: striped}}
        - ring
      varlen:
        - {text: _varlen, unless: {strategy: ring, documents: false}}
    settings:
      - "{method}_flash_attn{varlen}_func(..., group=<{ring} ranks>)"
    environment: CUDA_DEVICE_MAX_CONNECTIONS=1
    notes:
      - when: {tensor_parallel: ">1"}
        text: >-
          That is one of {tensor_parallel} context groups, whose members are {tensor_parallel} ranks
          apart: tensor parallelism takes neighbouring ranks.
