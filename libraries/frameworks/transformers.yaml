# Hugging Face's models under FSDP2, as Trainer, Accelerate and TRL set it up: each layer and the
# root are wrapped, weights and gradient sums are fp32, and the layers compute in 16 bits.
title: transformers
aliases: [accelerate, trl, trainer, huggingface, hf]
implementation: accelerate

parallelism: [tensor]
# With gradients, weights stay gathered from the forward pass to the backward pass.
sharding: [full, gradients, none]
gradient_dtype: [fp32]
recompute: [none, dense, full]
precision: [bf16, fp8]
expert_dispatch: [nccl]
overlap: [data]
offload: [checkpoints, optimizer]

weights: fsdp2
compile: fusion
fused: none
heads_first: true
groups_experts: true
indexes_experts: true
stops_recompute_early: true
checkpoints_compiled_layers: true
waits_for_sums: true
waits_for_checkpoints: true
chunks_loss_in_place: true
shards_ends_together: true
# With expandable segments, as the launch settings ask. docs/launching.md has runs near the limit.
allocator_reserve: 0.01
stalls_when_full: true

# Checked against transformers 5.17 and Accelerate 1.15.
lacks:
  - when: {tensor_parallel: ">1"}
    key: tensor_parallel
    reason: needs a tp_plan of your own, as transformers' plans gather all the logits on every rank
  - when: {implementation: accelerate, ulysses: ">1"}
    key: strategy
    reason: is Accelerate's sp_size, which runs only under DeepSpeed; give framework deepspeed
  - when: {overlaps_data: false}
    key: overlap
    reason: must include data, as FSDP2 always overlaps its transfers
  - when: {recompute: dense, context: ">1"}
    key: recompute
    reason: needs a checkpoint policy of your own that keeps the output of attention over several ranks
  - when: {recompute: dense}
    unless: {mask: causal, kernel: [cudnn, fa2], mixed_layers: false}
    key: recompute
    reason: needs a checkpoint policy of your own for any attention but causal SDPA
  - when: {implementation: [accelerate, pytorch], kernel: cudnn, language_model: true, sinks: false}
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
  - when:
      implementation: [accelerate, pytorch]
      phase: training
      language_model: true
      kernel: [cudnn, fa2, fa3]
      ulysses: 1
      tensor_parallel: 1
    unless: {layout: contiguous, ring: ">1"}
    framework: transformers with Accelerate and FSDP2
    words:
      method: [{text: alltoall, when: {strategy: ring}}, allgather]
      backend: [{text: CUDNN_ATTENTION, when: {kernel: cudnn}}, FLASH_ATTENTION]
      attention:
        - {text: flash_attention_3, when: {kernel: fa3}}
        - {text: sdpa, when: {mask: causal, mixed_layers: false}}
        - flash_attention_2
      parallelism: [{text: ", parallelism_config=parallelism", when: &split {context: ">1"}}]
      offload: [{text: "True", when: {offloads_checkpoints: true}}, "False"]
      reshard: [{text: "True", when: {sharding: full}}, "False"]
      # Unsharded gradients are summed once a step, and shards after every micro-batch.
      sync: [{text: "batch is batches[-1]", when: {sharding: none}}, "True"]
      context_manager:
        - text: ", accelerator.maybe_context_parallel(buffers, [1] * len(buffers), set(buffers))"
          when: *split
      # Without a mask, transformers takes any step back in position_ids for a new document.
      padding: [{text: ", attention_mask=torch.ones_like(input_ids)", when: {documents: false}}]
    settings:
      - |
        import torch
        from accelerate import Accelerator, FullyShardedDataParallelPlugin
        from torch.distributed import fsdp
        from torch.nn.attention import SDPBackend, sdpa_kernel
        max_length = {rounded_tokens}
        per_device_train_batch_size = {batch}
        gradient_accumulation_steps = {micro_batches}
      - when: *split
        text: |
          from accelerate.utils import ParallelismConfig, TorchContextParallelConfig
          handler = TorchContextParallelConfig(cp_comm_strategy="{method}")
          parallelism = ParallelismConfig(dp_shard_size={data_parallel}, cp_size={context}, cp_handler=handler)
      - accelerator = Accelerator(fsdp_plugin=FullyShardedDataParallelPlugin(fsdp_version=2){parallelism})
      - model.set_attn_implementation("{attention}")
      - {text: "model.gradient_checkpointing_enable(offload={offload})", when: {recompute: full}}
      - when: {recompute: dense}
        text: |
          from torch.utils.checkpoint import create_selective_checkpoint_contexts
          aten = torch.ops.aten
          kept = [aten._scaled_dot_product_cudnn_attention.default, aten._scaled_dot_product_flash_attention.default]
          policy = dict(use_reentrant=False, context_fn=lambda: create_selective_checkpoint_contexts(kept))
          model.gradient_checkpointing_enable(policy, offload={offload})
      - when: {precision: fp8}
        text: |
          from torchao.float8 import convert_to_float8_training
          convert_to_float8_training(model, module_filter_fn=lambda _, name: name != "lm_head")
      - wrapping = dict(mp_policy=fsdp.MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32))
      - {text: wrapping.update(offload_policy=fsdp.CPUOffloadPolicy()), when: {offloads_optimizer: true}}
      - when: {sharding: none}
        text: |
          names = "dp_replicate", "dp_shard"
          wrapping.update(mesh=torch.distributed.init_device_mesh("cuda", ({job_gpus}, 1), mesh_dim_names=names))
      - {text: "for part in *model.model.layers, model.model.norm: part.compile()", when: {compile: true}}
      - |
        for layer in model.model.layers: fsdp.fully_shard(layer.float(), reshard_after_forward={reshard}, **wrapping)
        fsdp.fully_shard(model.float(), **wrapping)
        model, optimizer = accelerator.prepare(model.train(), torch.optim.AdamW(model.parameters(), fused=True))
      - when: {loss_chunks: 1, compile: true}
        text: model.loss_function = torch.compile(model.loss_function)
      - when: {loss_chunks: 1}
        text: |
          def forward_and_backward(input_ids, **rest):
              loss = model(input_ids{padding}, labels=input_ids, use_cache=False, **rest).loss
              (loss / gradient_accumulation_steps).backward()
      - when: &chunked {loss_chunks: ">1"}
        text: |
          num_chunks = {loss_chunks}
          model.lm_head.forward = lambda hidden: hidden  # chunk_loss applies its weight.
          def chunk_loss(hidden, labels):
              return torch.nn.functional.cross_entropy((hidden @ model.lm_head.weight.T).float(), labels, reduction="sum")
      - {text: chunk_loss = torch.compile(chunk_loss), when: {loss_chunks: ">1", compile: true}}
      - when: *chunked
        text: |
          def backward_by_chunk(hidden, shift_labels):
              for rows, labels in zip(hidden.detach().chunk(num_chunks), shift_labels.chunk(num_chunks)):
                  leaf = rows.detach().requires_grad_()
                  (chunk_loss(leaf, labels) / len(hidden) / gradient_accumulation_steps).backward()
                  rows.copy_(leaf.grad)  # The gradient takes the place of the hidden states.
              return (hidden * hidden.detach()).sum()  # Its backward pass hands that on, and frees it.
          def forward_and_backward(input_ids, shift_labels, **rest):
              backward_by_chunk(
                  model(input_ids{padding}, use_cache=False, **rest).logits.flatten(0, 1), shift_labels.flatten()
              ).backward()
      - |
        def train_step(batches):
            for batch in batches:
                model.set_requires_gradient_sync({sync})
                buffers = list(batch.values())
                with sdpa_kernel(SDPBackend.{backend}){context_manager}:
                    forward_and_backward(**batch)
            optimizer.step()
            optimizer.zero_grad()
    environment:
      - WORLD_SIZE={job_gpus}
      - PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
    notes:
      - >-
        Run these lines under torchrun --nnodes {nodes} --nproc-per-node {node_gpus}, with your
        AutoModelForCausalLM as model. train_step takes a list of gradient_accumulation_steps batches,
        each with input_ids, position_ids and shift_labels of shape [{batch}, {rounded_tokens}].
      - >-
        Trainer's arguments have the same three sizes, but it sums gradients in bf16, wraps the
        embedding apart and keeps a copy of the logits in fp32, so its memory differs.
      - Without expandable_segments, a job that takes over about 80% of the GPU's memory may not fit.
      - {text: "chunk_loss applies no scale or cap to the logits; add your model's.", when: *chunked}
      - text: Set OMP_NUM_THREADS to each GPU's share of the cores, or torchrun leaves the optimizer one thread.
        when: {offloads_optimizer: true}
      - {text: FP8 needs the torchao package., when: {precision: fp8}}
      - text: transformers swaps in kernels-community/vllm-flash-attn3 for the sinks, which needs the kernels package.
        when: {sinks: true, kernel: fa3}
      - text: It needs the flash-attn package.
        when: {sinks: false}
        unless: {mask: causal, kernel: [cudnn, fa2], mixed_layers: false}

# The names are those of the lines above, of TrainingArguments and of Accelerate's configuration.
reads:
  gpus: ["{world_size}", "{nnodes} * {nproc_per_node}", "{num_processes}"]
  tensor_parallel: ["{tp_size}", "{parallelism_config_tp_size}"]
  context_parallel: ["{cp_size}", "{parallelism_config_cp_size}", 1]
  tokens: ["{max_length}", "{max_seq_length}"]
  batch: "{per_device_train_batch_size}"
  global_batch:
    - "{batch} * {gradient_accumulation_steps} * {gpus} / {context_parallel} / {tensor_parallel}"
    - "{batch} * {gradient_accumulation_steps} * {gpus} / {context_parallel}"
  implementation: accelerate
  strategy:
    - {text: ring, when: {cp_comm_strategy: alltoall}}
    - {text: ring, when: {parallelism_config_cp_comm_strategy: alltoall}}
    - {text: ulysses, when: {set_attn_implementation: &flash [flash_attention_2, flash_attention_3]}}
    - {text: ulysses, when: {attn_implementation: *flash}}
    - allgather
  kernel:
    - {text: fa3, when: {set_attn_implementation: flash_attention_3}}
    - {text: fa3, when: {attn_implementation: flash_attention_3}}
    - {text: fa2, when: {attn_implementation: flash_attention_2}}
    - {text: fa2, when: {sdpa_kernel: flash_attention}}
    - {text: cudnn, when: {sdpa_kernel: cudnn_attention}}
  sharding:
    - {text: none, when: {names: dp_replicate}}
    - {text: gradients, when: {reshard_after_forward: false}}
    - {text: gradients, when: {fsdp_reshard_after_forward: false}}
    - full
  recompute:
    - {text: dense, when: {create_selective_checkpoint_contexts: true}}
    - {text: full, when: {gradient_checkpointing_enable: true}}
    - {text: full, when: {gradient_checkpointing: true}}
    - {text: full, when: {fsdp_activation_checkpointing: true}}
    - none
  precision: [{text: fp8, when: {convert_to_float8_training: true}}, {text: fp8, when: {mixed_precision: fp8}}]
  compile: [{text: true, when: {compile: true}}, {text: true, when: {torch_compile: true}}]
  offload:
    - {text: checkpoints, when: {offload: true}}
    - {text: optimizer, when: {offload_policy: cpuoffloadpolicy}}
    - {text: optimizer, when: {fsdp_offload_params: true}}
  loss_chunks: "{num_chunks}"
