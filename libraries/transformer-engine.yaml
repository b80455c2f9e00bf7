# NVIDIA's TransformerEngine, as Megatron-LM, Megatron-Bridge and NeMo call it.
title: TransformerEngine
aliases: [megatron, megatron-lm, megatron-core, megatron-bridge, nemo, te, transformerengine]
versions: [2.8]
costs: transformer-engine
nccl_version: 2.27
splits_recurrent_heads: true

habits:
  joins_kv: true
  keeps_blocks: true
  compute_streams: 2
  copies_halves: true
  transposes_twice: true
  merges: after_loop
  merge_launches: 2
  merge_kernel: true
  sums_in_fp32: false
  gradient_route: reversed
  paired: true

offers:
  - strategies: ulysses
    masks: regular
    kernels: &kernels [cudnn, fa3, fa2]
    sink_kernels: cudnn
  - strategies: [ring, usp]
    layouts: zigzag
    masks: [full, causal, full_document, causal_document]
    kernels: *kernels
  - strategies: allgather
    layouts: zigzag
    masks: [full, causal, full_sliding_window, causal_sliding_window]
    kernels: *kernels
    runs_indexed: true

launch:
  - framework: Megatron-LM with TransformerEngine
    words:
      comm_type:
        - {text: all_gather, when: {strategy: allgather}}
        - {text: a2a, when: {ring: 1}}
        - {text: p2p, when: {ulysses: 1}}
        - a2a+p2p
      sizes:
        - {text: ", with sizes {ulysses} {ring}", when: &two_levels {ulysses: ">1", ring: ">1"}}
      backend: [{text: fused, when: {kernel: cudnn}}, flash]
    settings:
      - --tensor-model-parallel-size {tensor_parallel}
      - {text: --sequence-parallel, when: {tensor_parallel: ">1"}}
      - --context-parallel-size {context}
      - {text: "--cp-comm-type {comm_type}", when: {context: ">1"}}
      - {text: "--hierarchical-context-parallel-sizes {ulysses} {ring}", when: *two_levels}
      - --seq-length {rounded_tokens}
      - --micro-batch-size {batch}
      - --attention-backend {backend}
      - {text: --no-create-attention-mask-in-dataloader, when: &long {tokens: ">32767"}}
    recompute_settings:
      - --recompute-granularity full --recompute-method uniform --recompute-num-layers 1
    environment:
      - {text: CUDA_DEVICE_MAX_CONNECTIONS=1, unless: {architecture: blackwell}}
    notes:
      - when: {ulysses: ">1", ring: ">1", placement: context_first}
        text: >-
          Megatron gives the all-to-all neighbouring ranks; for context_first, build the two groups
          yourself and pass them to set_context_parallel_group.
      - when: {documents: true}
        text: Pack in the thd format, with each document padded to a multiple of {token_multiple}.
      - when: *long
        text: >-
          Without --no-create-attention-mask-in-dataloader, the data loader builds a dense mask of
          {dense_mask_size}.
    layer_notes:
      - when: {context: ">1"}
        text: "--cp-comm-type takes one value a layer: give {comm_type} for the {layer_kind} layers{sizes}."
