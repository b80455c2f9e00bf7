# InternEvo, the library of the LoongTrain paper.
base: ring-flash-attn
title: InternEvo
versions: [3a665e8]
costs: internevo
nccl_version: 2.18

habits:
  gradient_route: through_window
  gradient_wire: fp32_in_first_window
  one_communicator: false
  single_ring_is_outer: true
  interleaves_windows: true

offers:
  - strategies: ulysses
    masks: [full, causal, full_document, causal_document]
    kernels: fa2
    repeats_kv_heads: true
  - strategies: [ring, usp, loongtrain]
    layouts: zigzag
    masks: causal
    kernels: fa2
    repeats_kv_heads: true

refuses:
  - when: {tensor_parallel: ">1"}
    key: tensor_parallel
    reason: must be 1 under InternEvo, whose one tensor size is already the sequence group

launch:
  - framework: InternEvo
    words:
      enable: [{text: "True", when: {ring: ">1"}}, "False"]
      head_first: [{text: "True", when: {placement: head_first}}, "False"]
      interleave: [{text: "True", when: {interleaved: true}}, "False"]
    settings:
      - tensor=dict(size={context}, mode="isp"),
      - >-
        sequence_2D=dict(enable={enable}, head_size={ulysses}, context_size={ring},
        window_size={inner_ring},
        device_placement_strategy=dict(head_first={head_first}, interleaved={interleave})),
      - {text: "data.use_packed_dataset = False", when: {ring: ">1"}}
    environment: CUDA_DEVICE_MAX_CONNECTIONS=1
