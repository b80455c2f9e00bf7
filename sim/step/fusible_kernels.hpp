// The memory-bound kernels of norms, rotary embeddings, activation functions and the loss, eager
// and fused. Every figure is in bytes for each 16-bit value that the part works on.
//
// The eager ones are those of Hugging Face's Llama, counted in a profiler trace. Their norm and
// loss work in fp32.
#pragma once

#include <boost/container/static_vector.hpp>

#include "sim/schedule/operation.hpp"

namespace ringcast {

struct StreamingPerValue {
  ElementwiseKind kind;
  int read;
  int written;
  int launches = 1;
  float efficiency = 1;
};

struct FusibleKernels {
  boost::container::static_vector<StreamingPerValue, 5> forward;
  boost::container::static_vector<StreamingPerValue, 5> backward;
  int saved;  // From the forward pass to the backward pass.
  // The most that each pass needs at once, besides what is saved.
  int forward_scratch;
  int backward_scratch;
};

FusibleKernels norm_kernels(bool fused, bool scales_in_fp32);
FusibleKernels rotary_kernels(bool fused);
// For each value of the block's inner width.
FusibleKernels activation_kernels(bool fused, bool gated);
// gpt-oss clamps its experts' inner values, and adds a bias to their outputs. Even Megatron leaves
// both to PyTorch's own kernels, and it adds each expert's bias on its own, in fp32.
FusibleKernels with_clamps(FusibleKernels activation, bool fused);
FusibleKernels expert_bias_kernels(int experts);
// transformers indexes and masks where others have kernels to permute. These are for each value of
// a token's copy for one expert. The router's weights, and all after them, have `bytes` a value.
FusibleKernels indexing_kernels(bool compiled);
FusibleKernels with_masks(FusibleKernels kernels, bool compiled, bool gated);
FusibleKernels scaling_kernels(bool compiled, int bytes);
FusibleKernels summing_kernels(bool compiled, int bytes);
// For each logit.
FusibleKernels loss_kernels(bool fused, bool splits_vocabulary);

}  // namespace ringcast
