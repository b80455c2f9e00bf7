#include "sim/step/fusible_kernels.hpp"

namespace ringcast {

FusibleKernels norm_kernels(bool fused, bool scales_in_fp32) {
  using enum ElementwiseKind;
  if (fused) return {{{norm, 2, 2}}, {{norm_backward, 4, 2, 2}}, 2, 2, 4};
  if (scales_in_fp32) {
    return {{{strided, 10, 12, 3}, {plain, 8, 6, 4}, {reduction, 4, 0}},
            {{strided, 10, 16, 4}, {plain, 44, 26, 10}, {reduction, 8, 0, 2}},
            8,
            6,
            16};
  }
  // It saves its input in fp32, and the normalised values in 16 bits.
  return {{{strided, 8, 10, 3}, {plain, 8, 6, 4}, {reduction, 4, 0}},
          {{strided, 8, 14, 4}, {plain, 40, 24, 10}, {reduction, 6, 0, 2}},
          6,
          6,
          18};
}

FusibleKernels rotary_kernels(bool fused) {
  using enum ElementwiseKind;
  if (fused) return {{{rotary, 2, 2, 2}}, {{rotary, 2, 2, 2}}, 0, 4, 4};
  return {{{strided, 11, 9, 10}}, {{strided, 13, 11, 14}, {plain, 4, 6, 6}}, 0, 8, 10};
}

FusibleKernels activation_kernels(bool fused, bool gated) {
  using enum ElementwiseKind;
  if (fused && gated) return {{{activation, 4, 2}}, {{activation, 6, 4}}, 4, 2, 6};
  if (fused) return {{{activation, 2, 2}}, {{activation, 4, 2}}, 2, 2, 4};
  // It saves the gate both before and after its function.
  if (gated) return {{{plain, 6, 4, 2}}, {{plain, 12, 6, 3}}, 6, 2, 6};
  return {{{plain, 2, 2}}, {{plain, 4, 2}}, 2, 2, 4};
}

FusibleKernels with_clamps(FusibleKernels activation, bool fused) {
  // Autograd keeps both inputs, the clamped gate, its sigmoid and both factors of the product.
  if (!fused) activation.saved = 12;
  activation.forward.push_back({ElementwiseKind::strided, 8, 8, 3});
  activation.backward.push_back({ElementwiseKind::strided, 18, 12, 8});
  return activation;
}

FusibleKernels expert_bias_kernels(int experts) {
  using enum ElementwiseKind;
  const int launches = std::min(2 * experts, 255);
  return {{{strided, 6, 8, launches}, {plain, 8, 6, 2}},
          {{strided, 10, 12, launches}, {plain, 6, 4, 2}, {reduction, 12, 0, launches}},
          0,
          8,
          12};
}

FusibleKernels indexing_kernels(bool compiled) {
  using enum ElementwiseKind;
  if (compiled) return {{{routing, 2, 2}}, {{strided, 2, 2, 2}}, 0, 2, 2};
  return {{{routing, 2, 2, 2}, {strided, 2, 2}}, {{plain, 2, 2, 2}, {strided, 4, 4, 8}}, 0, 2, 4};
}

FusibleKernels with_masks(FusibleKernels kernels, bool compiled, bool gated) {
  using enum ElementwiseKind;
  const int bytes = gated ? 4 : 2;
  kernels.forward.push_back({plain, bytes, bytes});
  if (compiled) return kernels;
  kernels.forward.push_back({strided, bytes, bytes});
  // The gradients of the gate and of the values are also joined into one tensor.
  kernels.backward.push_back({plain, 2 * bytes, 2 * bytes, 2});
  kernels.backward.push_back({strided, bytes, bytes});
  return kernels;
}

// It saves the experts' outputs, for the gradient of the router's weights.
FusibleKernels scaling_kernels(bool compiled, int bytes) {
  using enum ElementwiseKind;
  if (compiled) return {{{plain, 2, 2}}, {{plain, 2 + bytes, 2}}, 2, 2, 2 + bytes};
  return {
      {{plain, 2, 2}, {strided, 4, 2 + bytes, 2}},
      {{plain, 4 + bytes, 2 + bytes, 2}, {strided, 2 + bytes, 2 + bytes, 2}, {reduction, bytes, 0}},
      2,
      bytes,
      3 * bytes};
}

FusibleKernels summing_kernels(bool compiled, int bytes) {
  using enum ElementwiseKind;
  if (compiled) return {{{strided, 2, 2}}, {{routing, bytes, bytes, 2}}, 0, 0, bytes};
  return {{{routing, bytes, bytes, 4}, {reduction, bytes, 0}},
          {{plain, 0, bytes}, {strided, 2 * bytes, 2 * bytes, 9}},
          0,
          2 * bytes,
          2 * bytes};
}

FusibleKernels loss_kernels(bool fused, bool splits_vocabulary) {
  using enum ElementwiseKind;
  // Megatron's casts the logits to fp32 once, and turns them into their gradient in place.
  if (fused && splits_vocabulary) return {{{plain, 10, 8, 6}}, {{plain, 4, 2, 3}}, 4, 2, 2};
  if (fused) return {{{softmax, 2, 0}}, {{plain, 2, 2}}, 2, 0, 2};
  // Timed alone, log-softmax is this much faster backward than softmax kernels are on average.
  constexpr float kLogSoftmaxBackward = 1.35F;
  // The backward pass holds the log-probabilities, their gradient and the logits', all in fp32.
  return {{{strided, 2, 4}, {softmax, 4, 4, 2}},
          {{plain, 4, 6, 3}, {softmax, 8, 4, 1, kLogSoftmaxBackward}},
          4,
          6,
          8};
}

}  // namespace ringcast
