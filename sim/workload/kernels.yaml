# What each attention kernel can run. Masks follow LongCA-bench's Tables 1 and 2, and head sizes the
# checks in the kernel's own source, or in TransformerEngine's for cuDNN.
#
#   masks                a list, or all, static (all but the block-sparse two) or regular
#   block                the only block size that it takes
#   architectures        by default all
#   packs_on             the architectures on which it takes packed documents, by default all
#   grouped_heads        false if it needs as many KV heads as heads
#   not_grouped          masks that it cannot run with fewer KV heads than heads
#   backward             false if it has only a forward pass
#   multiple             of which head sizes must be one
#   head_sizes           what fits any entry is accepted:
#     head_dim, v_head_dim   a size, or the least and the most; without v_head_dim they are equal
#     architectures          by default all
#     backward               false if these sizes run only forward

cudnn:
  masks: regular
  packs_on: [hopper, blackwell]
  not_grouped: [full_sliding_window, full_sliding_window_document]
  multiple: 8
  head_sizes:
    - {head_dim: [8, 128], v_head_dim: [8, 128]}
    - {head_dim: [8, 256], architectures: hopper}
    - {head_dim: 192, v_head_dim: 128, architectures: [hopper, blackwell]}
    - {head_dim: 256, architectures: blackwell}  # From cuDNN 9.23, and 9.25 with documents.
    - {head_dim: [8, 256], v_head_dim: [8, 256], backward: false}

fa2:
  masks: regular
  multiple: 8
  head_sizes: {head_dim: [8, 256]}

fa3:
  masks: regular
  architectures: hopper
  multiple: 8
  head_sizes:
    - {head_dim: [8, 256]}
    - {head_dim: [136, 192], v_head_dim: [104, 128]}
    - {head_dim: [8, 64], v_head_dim: [8, 512], backward: false}

fa4:
  masks: regular
  architectures: [hopper, blackwell]
  multiple: 8
  head_sizes:
    - {head_dim: [8, 128], v_head_dim: [8, 128]}
    - {head_dim: 192, v_head_dim: 128}
    - {head_dim: 256}

# Above 256, its default tiles overflow shared memory, so give kernel_options tiles of 32 x 32.
flex:
  masks: all
  head_sizes: {head_dim: [16, 512], v_head_dim: [16, 512]}

flash_mask:
  masks: static
  multiple: 8
  head_sizes: {head_dim: [8, 256]}

# Above 256, PyTorch takes its memory-efficient back end.
sdpa:
  masks: static
  multiple: 8
  head_sizes: {head_dim: [8, 65536], v_head_dim: [8, 65536]}

naive:
  masks: static
  head_sizes: {head_dim: [1, 65536], v_head_dim: [1, 65536]}

ffa:
  masks: static
  architectures: hopper
  multiple: 8
  head_sizes: {head_dim: [8, 128]}

ffa_fa4:
  masks: static
  architectures: blackwell
  multiple: 8
  head_sizes: {head_dim: [8, 128]}

vsa:
  masks: uniform_block
  block: 64
  architectures: hopper
  grouped_heads: false
  multiple: 8
  head_sizes: {head_dim: [8, 256]}

triton_vsa:
  masks: uniform_block
  block: 64
  grouped_heads: false
  multiple: 8
  head_sizes: {head_dim: [8, 256]}

fa2_sparse:
  masks: uniform_block
  block: 128
  backward: false
  multiple: 8
  head_sizes: {head_dim: [8, 256]}

flashinfer:
  masks: [uniform_block, variable_block]
  backward: false
  multiple: 8
  head_sizes:
    - {head_dim: [8, 256]}
    - {head_dim: 192, v_head_dim: 128}
