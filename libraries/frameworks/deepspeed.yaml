# Hugging Face's models under DeepSpeed's ZeRO, in bf16 with an fp32 copy in the optimizer.
base: transformers
title: DeepSpeed
aliases: [zero, alst]
implementation: deepspeed

parallelism: [tensor]
# ZeRO's stages 3, 2, 1 and 0.
sharding: [full, gradients, optimizer, none]
gradient_dtype: [bf16, fp32]
precision: [bf16]

weights: resident
shards_ends_together: false
chunks_loss_in_place: false
clips_gradients: true
offloads_gradients: true
# Assumed: no job of its own has been run near the limit.
allocator_reserve: 0.08

# Checked against DeepSpeed 0.20.
lacks:
  - when: {tensor_parallel: ">1"}
    key: tensor_parallel
    reason: needs layers of your own, as AutoTP gathers all the logits on every rank
  - when: {implementation: deepspeed, recurrent_layers: true, context: ">1"}
    key: context_parallel
    reason: needs recurrent layers of your own, as ALST does not pass their state between ranks
  - when: {recompute: dense}
    key: recompute
    reason: needs a checkpoint policy of your own that keeps the output of Ulysses' attention
  - when: {compile: true}
    key: compile
    reason: needs kernels of your own, such as Liger's, as ZeRO's hooks break torch.compile's graphs
  - when: {sharding: none, offloads_optimizer: true}
    key: offload
    reason: needs a stage of ZeRO, which is sharding optimizer or more
  - when: {sharding: none, gradient_dtype: fp32}
    key: gradient_dtype
    reason: needs a stage of ZeRO, which is sharding optimizer or more
  - when: {implementation: deepspeed}
    unless: {kernel: [cudnn, fa2, fa3]}
    key: kernel
    reason: is not one that ALST calls
  - when: {implementation: deepspeed, kernel: cudnn, language_model: true, sinks: false}
    unless: {mask: causal, mixed_layers: false}
    key: kernel
    reason: is SDPA, which takes documents and windows only as a dense mask; give kernel fa2
  - when: {sinks: true}
    unless: {kernel: [fa3, fa4]}
    key: kernel
    reason: cannot run the model's attention sinks in transformers, which needs FlashAttention 3 or 4 for them
  - when: {unequal_head_dims: true, kernel: [fa2, fa3, fa4]}
    key: v_head_dim
    reason: needs attention of your own, as transformers pads it to head_dim for FlashAttention
  - when: {chunked_attention: true}
    key: model
    reason: >-
      needs layers of your own, as transformers has no FlashAttention for its chunks, and runs every
      expert on every token

launch:
  - when: {implementation: deepspeed, phase: training, language_model: true}
    framework: transformers with DeepSpeed
    words:
      attention:
        - {text: flash_attention_2, when: {kernel: fa2}}
        - {text: flash_attention_3, when: {kernel: fa3}}
        - sdpa
      stage:
        - {text: 3, when: {sharding: full}}
        - {text: 2, when: {sharding: gradients}}
        - {text: 1, when: {sharding: optimizer}}
        - 0
      overlap: [{text: "True", when: {overlaps_data: true}}, "False"]
      offload: [{text: "True", when: {offloads_checkpoints: true}}, "False"]
      device: [{text: cpu, when: {offloads_optimizer: true}}, none]
      mpu: [{text: ", mpu=mpu", when: {uneven_heads: false}}]
      # Without an mpu, the engine takes every rank for a replica unless it is given both sizes.
      sizes:
        - text: '"data_parallel_size": {data_parallel}, "sequence_parallel_size": {context}'
          when: {uneven_heads: true}
        - '"sequence_parallel_size": {context}'
    settings:
      - max_length = {rounded_tokens}
      - model.set_attn_implementation("{attention}")
      - "{attention_settings}"
      - {text: "model.gradient_checkpointing_enable(offload={offload})", when: {recompute: full}}
      - {text: "loss_shards = {loss_chunks}", when: &chunked {loss_chunks: ">1"}}
      - |
        ds_config = {
            "train_micro_batch_size_per_gpu": {batch},
            "gradient_accumulation_steps": {micro_batches},
            {sizes},
            "bf16": {"enabled": True},
            "data_types": {"grad_accum_dtype": "{gradient_dtype}"},
            "communication_data_type": "{gradient_dtype}",
            "seq_parallel_communication_data_type": "{gradient_dtype}",
            "gradient_clipping": 1.0,
            "optimizer": {"type": "AdamW"},
            "zero_optimization": {"stage": {stage}, "overlap_comm": {overlap}, "offload_optimizer": {"device": "{device}"}},
        }
        engine, *_ = deepspeed.initialize(model=model.train(), model_parameters=model.parameters(), config=ds_config{mpu})
    environment:
      - WORLD_SIZE={job_gpus}
      - PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
    notes:
      - >-
        Run these lines under torchrun --nnodes {nodes} --nproc-per-node {node_gpus}, with your
        AutoModelForCausalLM as model and sequences of max_length tokens.
      - text: transformers swaps in kernels-community/vllm-flash-attn3 for the sinks, which needs the kernels package.
        when: {sinks: true, kernel: fa3}
      - when: {sharding: full}
        text: A model that is larger than one GPU must be loaded after HfDeepSpeedConfig(ds_config).
      - when: *chunked
        text: >-
          The model's forward must compute its loss with DeepSpeed's TiledFusedLogitsLoss, in
          loss_shards shards.

reads:
  implementation: deepspeed
  gpus: ["{world_size}", "{nnodes} * {nproc_per_node}", "{num_gpus}"]
  context_parallel: ["{sequence_parallel_size}", "{sp_size}", 1]
  tokens: ["{max_length}", "{seq_length}"]
  batch: ["{train_micro_batch_size_per_gpu}", "{per_device_train_batch_size}"]
  global_batch:
    - "{batch} * {gradient_accumulation_steps} * {gpus} / {context_parallel}"
    - "{train_batch_size}"
  kernel:
    - {text: fa3, when: {set_attn_implementation: flash_attention_3}}
    - {text: fa3, when: {attn_implementation: flash_attention_3}}
    - {text: cudnn, when: {set_attn_implementation: sdpa}}
    - {text: cudnn, when: {attn_implementation: sdpa}}
  sharding:
    - {text: full, when: {stage: 3}}
    - {text: gradients, when: {stage: 2}}
    - {text: optimizer, when: {stage: 1}}
    - none
  recompute:
    - {text: full, when: {gradient_checkpointing_enable: true}}
    - {text: full, when: {gradient_checkpointing: true}}
    - none
  gradient_dtype: [{text: fp32, when: {grad_accum_dtype: fp32}}, bf16]
  overlap:
    - {text: data, when: {overlap_comm: true}}
    - {text: data, when: {stage: 3, overlap_comm: absent}}
  offload:
    - {text: checkpoints, when: {offload: true}}
    - {text: optimizer, when: {offload_optimizer: [cpu, nvme]}}
  loss_chunks: "{loss_shards}"
