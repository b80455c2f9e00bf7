# PyTorch's own context parallelism, in torch.distributed.tensor.experimental. Around
# scaled_dot_product_attention, strategies allgather and ring are its two rotate methods. Around
# FlexAttention, it gathers all keys for one kernel call.
title: PyTorch
aliases: [torch]
versions: [2.11]
costs: pytorch
nccl_version: 2.28

habits:
  rotation: all_gather
  rejoins_kv: true
  rebuilds_halves: true
  head_major: true
  zigzags_whole_pack: true
  # A merge is nine elementwise kernels, of which four pass over the whole output.
  merge_temporaries: 3
  merge_launches: 5
  keeps_widened_part: true

overrides:
  - when: {strategy: ring}
    habits: {rotation: all_to_all}
  - when: {kernel: flex}
    reset: true
    habits:
      head_major: true
      zigzags_whole_pack: true
      keeps_gathered: true
      masks_gathered_keys: true

offers:
  - strategies: allgather
    layouts: [zigzag, contiguous, ptrr]
    masks: causal
    kernels: [cudnn, fa2, flex]
  - strategies: allgather
    layouts: contiguous
    masks: full
    kernels: [cudnn, fa2, flex]
  - strategies: allgather
    layouts: [zigzag, contiguous, ptrr]
    masks:
      [full_sliding_window, causal_sliding_window, full_document, causal_document, share_question,
       causal_blockwise, global_sliding, prefix_lm_causal, prefix_lm_document, block_causal_document,
       full_sliding_window_document, causal_sliding_window_document]
    kernels: flex
  - strategies: ring
    layouts: [zigzag, contiguous]
    masks: causal
    kernels: [cudnn, fa2]
  - strategies: ring
    layouts: contiguous
    masks: full
    kernels: [cudnn, fa2]

refuses:
  - when: {layout: ptrr}
    unless: {kernel: flex}
    key: kernel
    reason: cannot run layout ptrr, which PyTorch works out from FlexAttention's block mask

launch:
  - when: {context: 1}
    framework: PyTorch
    notes: One GPU holds the whole sequence, so there is nothing to set.
  - when: {kernel: flex}
    framework: PyTorch with FlexAttention
    words:
      balancer:
        - {text: 'cp._HeadTailLoadBalancer({block_rounded_tokens}, {context}, "cuda")', when: {layout: zigzag}}
        - {text: "cp._PTRRLoadBalancer(block_mask, {context})", when: {layout: ptrr}}
        - None
    settings:
      - &import from torch.distributed.tensor.experimental import _attention as cp
      - &mesh mesh = init_device_mesh("cuda", ({context}, {tensor_parallel}), mesh_dim_names=("cp", "tp"))["cp"]
      - parallelize_module(attention, mesh, cp._ContextParallel(2, cp._ContextParallel.AttentionType.FLEX))
      - balancer = {balancer}
      - >-
        block_mask, *buffers = cp._context_parallel_shard(mesh, [block_mask, *buffers],
        [2, *seq_dims], balancer)
    notes:
      - attention is the module that calls flex_attention, and block_mask covers the whole sequence.
      - &buffers buffers are the inputs, labels and positions, and seq_dims their sequence dimensions.
      - Sequences must have {block_rounded_tokens} tokens, so that the shards hold whole blocks of 128.
  - framework: PyTorch
    words:
      method: [{text: alltoall, when: {strategy: ring}}, allgather]
      balanced: [{text: "True", when: {layout: zigzag}}, "False"]
      backend: [{text: CUDNN_ATTENTION, when: {kernel: cudnn}}, FLASH_ATTENTION]
    settings:
      - *import
      - *mesh
      - cp.set_rotate_method("{method}")
      - cp._cp_options.enable_load_balance = {balanced}
      - >-
        with sdpa_kernel(SDPBackend.{backend}),
        cp.context_parallel(mesh, buffers=buffers, buffer_seq_dims=seq_dims): forward_and_backward()
    notes:
      - *buffers
      - Sequences must have a multiple of {token_multiple} tokens, such as {rounded_tokens}.
