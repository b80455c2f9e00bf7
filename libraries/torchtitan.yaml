# torchtitan's decoders: FlexAttention on all-gathered keys. Layouts zigzag, ptrr and contiguous are
# its load balancers headtail, ptrr and none.
title: torchtitan
aliases: [titan]
versions: [0.3, 0.4]
costs: pytorch
nccl_version: 2.28

habits:
  zigzags_whole_pack: true
  keeps_gathered: true
  masks_gathered_keys: true

overrides:
  - since: 0.4
    habits: {scatters_in_fp32: true}

offers:
  - strategies: allgather
    layouts: [zigzag, ptrr, contiguous]
    masks: static
    kernels: flex
    # A sink rescales the output by the log-sum-exp, which the one kernel call gives.
    sink_kernels: flex

refuses:
  - since: 0.4
    when: {batch: ">1"}
    key: batch
    reason: >-
      must be 1, as torchtitan packs a micro-batch into one row since 0.4; give all of its tokens,
      with the sequences as documents
  - when: {repeated_by_tensor_parallel: true}
    key: tensor_parallel
    reason: must divide kv_heads, which torchtitan does not repeat

launch:
  - before: 0.4
    framework: torchtitan
    words:
      balancer: [{text: headtail, when: {layout: zigzag}}, {text: ptrr, when: {layout: ptrr}}, None]
    settings:
      - --parallelism.tensor_parallel_degree {tensor_parallel}
      - --parallelism.context_parallel_degree {context}
      - {text: "--parallelism.context_parallel_load_balancer {balancer}", when: &split {context: ">1"}}
      - --training.seq_len {block_rounded_tokens}
      - --training.local_batch_size {batch}
    notes:
      - when: {layout: ptrr}
        text: A model with several masks also needs --parallelism.context_parallel_ptrr_mask_key.
  - framework: torchtitan
    words:
      balancer:
        - {text: HeadTailCPLoadBalancer.Config(), when: {layout: zigzag}}
        - {text: PTRRFlexAttentionCPLoadBalancer.Config(), when: {layout: ptrr}}
        - None
    settings:
      - config = recipe(seq_len={block_rounded_tokens})
      - config.parallelism.tensor_parallel_degree = {tensor_parallel}
      - config.parallelism.context_parallel_degree = {context}
      - {text: "config.parallelism.context_parallel_load_balancer = {balancer}", when: *split}
      - >-
        config.model = build_model_config(flavor, seq_len={block_rounded_tokens},
        attn_backend="flex", parallelism=config.parallelism)
      - when: *split
        text: >-
          kernels = {FlexInnerAttention: AllGatherKVFlexInnerAttention,
          SlidingWindowFlexInnerAttention: AllGatherKVSlidingWindowFlexInnerAttention}
      - when: *split
        text: config = apply_transforms(config, [ContextParallelTransform(inner_attention_map=kernels)])
    notes:
      - >-
        These are lines of your own recipe. recipe is a shipped one such as llama3_8b, and flavor its
        size, such as "8B", whose longest context must not be shorter than seq_len.
      - >-
        torchtitan 0.3 takes flags instead, such as --parallelism.context_parallel_degree {context};
        give implementation_version 0.3 for them.
