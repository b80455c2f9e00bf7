# torchtitan's own models under FSDP2. It shards the embedding and the logits' weights apart.
base: transformers
title: torchtitan
aliases: [titan]
implementation: torchtitan

parallelism: [tensor, pipeline, expert]
recompute: [none, selective, dense, full]
expert_dispatch: [nccl, fused]
# Tensor-parallel transfers are hidden by its asynchronous tensor parallelism.
overlap: [data, tensor]

# Its per-operator selective checkpointing.
selective: alternate_products
fused: [norm]
sequence_parallel: true
shards_ends_together: false
indexes_experts: false
checkpoints_compiled_layers: false
waits_for_checkpoints: false
chunks_loss_in_place: false
clips_gradients: true
# Assumed: no job of its own has been run near the limit.
allocator_reserve: 0.08

# Checked against torchtitan 0.3.0 and 0.4.0.
lacks:
  - when: {implementation: torchtitan, implementation_version: 0.3, recompute: dense}
    key: recompute
    reason: needs torchtitan 0.4, which can name the regions to keep
  - when: {implementation: torchtitan, implementation_version: 0.4, recompute: selective}
    key: recompute
    reason: is torchtitan 0.3's policy of keeping every other product, which 0.4 dropped
  - when: {precision: fp8}
    key: precision
    reason: >-
      needs a recipe with Float8LinearConverter and torchao in torchtitan 0.3; 0.4 has only
      MXFP8LinearConverter, for Blackwell
  - when: {offloads_checkpoints: true}
    key: offload
    reason: needs saved-tensor hooks of your own, as torchtitan has no setting to offload checkpoints
  - when: {overlaps_data: false}
    key: overlap
    reason: must include data, as FSDP2 always overlaps its transfers
  - when: {implementation_version: 0.3, implementation: torchtitan, overlaps_tensor: true, compile: false}
    key: overlap
    reason: needs compile true, as torchtitan 0.3 hides tensor-parallel transfers in a compiler pass
  - when: {sharding: none, context: ">1"}
    key: sharding
    reason: cannot go with context parallelism, over whose ranks torchtitan always shards
  - when: {sharding: none, expert_parallel: ">1"}
    key: sharding
    reason: cannot go with expert parallelism, which takes its ranks from those that shard
  - when: {pipeline_parallel: ">1", tied_embeddings: true}
    key: pipeline_parallel
    reason: cannot go with the model's tied embeddings in torchtitan
  - when: {fills_pipeline: false}
    key: global_batch
    reason: gives fewer micro-batches than stages, which PyTorch's 1F1B schedule refuses
  - when: {implementation: torchtitan, implementation_version: 0.3, even_pieces: false}
    key: pipeline_parallel
    reason: cuts the layers unevenly, which in torchtitan 0.3 needs module_fqns_per_model_part in a recipe
  - when: {experts: true, experts_span_tensor: false}
    key: expert_parallel
    reason: must be at least tensor_parallel in torchtitan
  - when: {implementation: torchtitan, implementation_version: 0.3, expert_dispatch: fused, expert_parallel: ">1"}
    key: expert_dispatch
    reason: needs a recipe with moe_comm_backend="deepep" in torchtitan 0.3
  - when: {even_loss_chunks: false}
    key: loss_chunks
    reason: must divide a rank's tokens in torchtitan
  # Where one GPU holds the whole sequence, any kernel and batch can be predicted.
  - when: {implementation: torchtitan}
    unless: {kernel: flex}
    key: kernel
    reason: needs an attention module of your own, as these settings choose FlexAttention
  - when: {implementation: torchtitan, implementation_version: 0.4, batch: ">1"}
    key: batch
    reason: must be 1, as torchtitan 0.4 packs a micro-batch into one row

launch:
  - when: {implementation: torchtitan, implementation_version: 0.3, phase: training, language_model: true}
    framework: torchtitan
    words:
      replicas: &replicas [{text: "{data_parallel}", when: {sharding: none}}, 1]
      shards: &shards [{text: 1, when: {sharding: none}}, "{data_parallel}"]
      reshard: &reshard [{text: default, when: {sharding: full}}, never]
      schedule: &schedule [{text: Interleaved1F1B, when: {virtual_pipeline: ">1"}}, 1F1B]
      enable: [{text: enable, when: {compile: true}}, no-enable]
    settings:
      - "{attention_settings}"
      - |
        --training.global_batch_size {global_batch}
        --parallelism.data_parallel_replicate_degree {replicas}
        --parallelism.data_parallel_shard_degree {shards}
        --parallelism.fsdp_reshard_after_forward {reshard}
        --parallelism.pipeline_parallel_degree {pipeline_parallel}
        --parallelism.expert_parallel_degree {expert_parallel}
      # In a pipeline, the local batch holds all the micro-batches. A flag's last value counts.
      - when: &pipeline {pipeline_parallel: ">1"}
        text: |
          --parallelism.pipeline_parallel_schedule {schedule}
          --parallelism.pipeline_parallel_layers_per_stage {layers_per_piece}
          --parallelism.pipeline_parallel_first_stage_less_layers 0
          --parallelism.pipeline_parallel_last_stage_less_layers 0
          --parallelism.pipeline_parallel_microbatch_size {batch}
          --training.local_batch_size {replica_batch}
      - {text: --training.enable_cpu_offload, when: {offloads_optimizer: true}}
      - --loss.num_chunks {loss_chunks}
      - --training.disable_cuda_graphs
      - --compile.{enable}
      - {text: --compile.enable_async_tensor_parallel, when: {overlaps_tensor: true}}
      - {text: "activation-checkpoint:{recompute}", unless: {recompute: dense}}
    environment: &environment
      - WORLD_SIZE={job_gpus}
      - PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
    notes:
      - >-
        Give them to torchrun --nnodes {nodes} --nproc-per-node {node_gpus} -m torchtitan.train, after
        your model's --module and --config.
  - when: {implementation: torchtitan, phase: training, language_model: true}
    framework: torchtitan
    words:
      replicas: *replicas
      shards: *shards
      reshard: *reshard
      schedule: *schedule
      remat:
        - {text: FullActivationRematConfig(), when: {recompute: full}}
        - {text: 'ActivationRematConfig(save_regions=["*inner_attention"])', when: {recompute: dense}}
        - None
      regions: [{text: '"loss", "fused_binary_activation", "rope"', when: {compile: true}}]
      offload: [{text: "True", when: {offloads_optimizer: true}}, "False"]
    settings:
      # The model is built from the degrees, so they come before the library's lines.
      - |
        config = recipe(seq_len={block_rounded_tokens})
        config.parallelism.data_parallel_replicate_degree = {replicas}
        config.parallelism.data_parallel_shard_degree = {shards}
        config.parallelism.fsdp_reshard_after_forward = "{reshard}"
        config.parallelism.pipeline_parallel_degree = {pipeline_parallel}
        config.parallelism.expert_parallel_degree = {expert_parallel}
      - when: *pipeline
        text: |
          config.parallelism.pipeline_parallel_schedule = "{schedule}"
          config.parallelism.num_pp_microbatches = {micro_batches}
          stage_layers = [{piece_layers}]
          numbers = iter(range({layers}))
          parts = [[f"layers.{next(numbers)}" for _ in range(count)] for count in stage_layers]
          parts[0].insert(0, "tok_embeddings")
          parts[-1] += ["norm", "lm_head"]
          config.parallelism.pipeline_parallel_module_fqns_per_model_part = parts
      - "{attention_settings}"
      - when: {overlaps_tensor: true}
        text: >-
          config = apply_transforms(config, [AsyncTensorParallelTransform(enable_sequence_parallel=True,
          disable_inplace_wgrad_accum=True)])
      - when: &fused {expert_dispatch: fused, expert_parallel: ">1"}
        text: >-
          config = apply_transforms(config, [TokenDispatcherTransform(dispatcher=DeepEPTokenDispatcher,
          num_max_tokens_per_rank={block_rounded_tokens} // {gpus})])
      - |
        config.training.num_tokens_per_microbatch_per_dp_rank = {block_rounded_tokens}
        config.training.num_tokens_per_train_step = {step_tokens}
        config.training.enable_cpu_offload = {offload}
        config.training.disable_cuda_graphs = True
        config.activation_remat = {remat}
        config.loss.num_chunks = {loss_chunks}
        config.model.local_compile_regions = [{regions}]
      # Offloaded shards are initialized on the CPU, and it refuses to give them all one seed.
      - {text: 'config.debug.distinct_seed_mesh_axes = ["pp", "dp_shard"]', when: {offloads_optimizer: true}}
    environment: *environment
    notes:
      - Start torchtitan.train with torchrun --nnodes {nodes} --nproc-per-node {node_gpus}.
      - {text: The dispatcher needs the DeepEP package., when: *fused}

reads:
  implementation: torchtitan
  implementation_version: {text: 0.3, when: {local_batch_size: true}}
  tensor_parallel: ["{tensor_parallel_degree}", 1]
  context_parallel: ["{context_parallel_degree}", 1]
  pipeline_parallel: ["{pipeline_parallel_degree}", 1]
  gpus:
    - "{world_size}"
    - "{nnodes} * {nproc_per_node}"
    - >-
      {data_parallel_replicate_degree} * {data_parallel_shard_degree} * {tensor_parallel} *
      {context_parallel} * {pipeline_parallel}
  virtual_pipeline:
    - "{pieces_in_stage_layers} / {pipeline_parallel}"
    - "{pieces_in_pipeline_parallel_module_fqns_per_model_part} / {pipeline_parallel}"
    - "{layers} / {pipeline_parallel} / {pipeline_parallel_layers_per_stage}"
    - {text: 2, when: {pipeline_parallel_schedule: interleaved1f1b}}
  expert_parallel: "{expert_parallel_degree}"
  expert_dispatch: {text: fused, when: {dispatcher: [deepeptokendispatcher, hybrideptokendispatcher]}}
  tokens: ["{num_tokens_per_microbatch_per_dp_rank}", "{seq_len}"]
  batch:
    - {text: "{local_batch_size}", when: {pipeline_parallel: 1}}
    - "{pipeline_parallel_microbatch_size}"
  global_batch:
    - "{global_batch_size}"
    - "{num_tokens_per_train_step} / {tokens}"
    - "{local_batch_size} * {gpus} / {tensor_parallel} / {context_parallel} / {pipeline_parallel}"
    - "{num_pp_microbatches} * {gpus} / {tensor_parallel} / {context_parallel} / {pipeline_parallel}"
  layout:
    - {text: zigzag, when: {context_parallel_load_balancer: [headtail, headtailcploadbalancer]}}
    - {text: ptrr, when: {context_parallel_load_balancer: [ptrr, ptrrflexattentioncploadbalancer]}}
    - {text: contiguous, when: {context_parallel_load_balancer: none}}
  sharding:
    - {text: none, when: {data_parallel_shard_degree: 1, data_parallel_replicate_degree: ">1"}}
    - {text: gradients, when: {fsdp_reshard_after_forward: never}}
    - full
  recompute:
    - {text: full, when: {activation_remat: fullactivationrematconfig}}
    - {text: dense, when: {activation_remat: inner_attention}}
    - {text: full, when: {activation_checkpoint: full}}
    - {text: selective, when: {activation_checkpoint: selective}}
    - {text: none, when: {activation_checkpoint: none}}
    - {text: none, when: {activation_remat: none}}
  compile: [{text: true, when: {compile_enable: true}}, {text: true, when: {local_compile_regions: loss}}]
  overlap:
    - data
    - {text: tensor, when: {enable_async_tensor_parallel: true}}
    - {text: tensor, when: {asynctensorparalleltransform: true}}
  offload: {text: optimizer, when: {enable_cpu_offload: true}}
  loss_chunks: "{num_chunks}"
