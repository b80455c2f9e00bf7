#include "sim/strategy/kernel_call.hpp"

namespace ringcast {

KernelCall& KernelCall::halve_queries() {
  if (habits_.copies_halves && call_.queries != call_.q.layout) {
    call_.q = temporary(call_.q, *call_.queries);
  }
  return *this;
}

KernelCall& KernelCall::halve_keys() {
  if (habits_.copies_halves && call_.keys != call_.kv.k.layout) {
    call_.kv = {temporary(call_.kv.k, *call_.keys), temporary(call_.kv.v, *call_.keys)};
  }
  return *this;
}

Partial KernelCall::forward() {
  const Partial result = builder_.allocate(tensors_.result_for(call_.q));
  if (habits_.zeroes_outputs) builder_.zero(result.out);
  forward_into(result);
  return result;
}

void KernelCall::forward_into(const Partial& result) {
  if (tensors_.setup->is_latent) expand_latent();
  if (habits_.strips_padding) {
    const AttentionCall call = stripped();
    const Partial compact = builder_.allocate(tensors_.result_for(call.q));
    attend(call, compact);
    builder_.zero(result);
    builder_.copy(compact, result, *call.queries);
    builder_.release(compact);
  } else {
    attend(call_, result);
  }
  release_temporaries();
}

void KernelCall::attend(const AttentionCall& call, const Partial& result) {
  if (habits_.head_start.count() > 0 && builder_.follows_transfer()) {
    builder_.launch(Delay{habits_.head_start});
  }
  builder_.launch(Attention{call, result});
}

void KernelCall::expand_latent() {
  const Kv latent = call_.kv;
  const auto expanded = [&](int dim) {
    View view = latent.k.over(*call_.keys);
    view.heads = static_cast<std::int16_t>(tensors_.kv_heads.size());
    view.dim = static_cast<std::int16_t>(dim);
    return temporaries_.emplace_back(builder_.allocate(view));
  };
  call_.kv = {expanded(call_.q.dim), expanded(tensors_.setup->v_head_dim)};
  builder_.launch(Expand{latent, call_.kv, call_.keys, call_.first_kv_head, false});
}

Kv KernelCall::latent_gradient(const Kv& latent, const Kv& dkv) {
  const Expand back{builder_.allocate(latent), dkv, call_.keys, call_.first_kv_head, true};
  // The rows of other tokens are treated as in dKV: left alone, or zero where padding is stripped.
  if (habits_.strips_padding && call_.keys != latent.k.layout) builder_.zero(back.latent);
  builder_.launch(back);
  // The gradient of the weights, which is no part of attention's result.
  builder_.launch(
      Matmul{latent.k.dim, call_.keys->rows() * latent.k.batch, back.columns(), latent.k.type});
  builder_.release(dkv);
  return back.latent;
}

Gradients KernelCall::backward(Partial final, View dout) {
  if (!tensors_.setup->is_latent) return attend_backward(final, dout);
  const Kv latent = call_.kv;
  expand_latent();
  const Gradients expanded = attend_backward(final, dout);
  return {expanded.dq, latent_gradient(latent, expanded.dkv)};
}

Gradients KernelCall::attend_backward(Partial final, View dout) {
  const auto narrow_to = [&](const TokenSet& tokens) {
    for (View* view : {&final.out, &final.lse, &dout}) *view = temporary(*view, tokens);
  };
  if (dout.layout != call_.q.layout) narrow_to(*call_.q.layout);

  const Gradients gradients{builder_.allocate(call_.q), builder_.allocate(call_.kv)};
  if (habits_.strips_padding) {
    const AttentionCall call = stripped();
    narrow_to(*call.queries);
    const Gradients compact{builder_.allocate(call.q), builder_.allocate(call.kv)};
    builder_.launch(AttentionBackward{call, final, dout, compact.dq, compact.dkv});
    builder_.zero(gradients.dq);
    builder_.copy(compact.dq, gradients.dq, *call.queries);
    builder_.zero(gradients.dkv);
    builder_.copy(compact.dkv, gradients.dkv, *call.keys);
    builder_.release(compact.dq);
    builder_.release(compact.dkv);
  } else {
    if (habits_.zeroes_outputs) {
      builder_.zero(gradients.dq);
      builder_.zero(gradients.dkv);
    }
    builder_.launch(AttentionBackward{call_, final, dout, gradients.dq, gradients.dkv});
  }
  release_temporaries();
  return gradients;
}

View KernelCall::temporary(const View& from, const TokenSet& tokens) {
  temporaries_.push_back(builder_.copied(from, from.over(tokens)));
  return temporaries_.back();
}

AttentionCall KernelCall::stripped() {
  AttentionCall call = call_;
  call.q = temporary(call.q, *call.queries);
  call.kv = {temporary(call.kv.k, *call.keys), temporary(call.kv.v, *call.keys)};
  return call;
}

void KernelCall::release_temporaries() {
  for (const View& view : temporaries_) builder_.release(view);
  temporaries_.clear();
}

Sections BareKernel::forward(Tensors& tensors) {
  tensors.result = call(tensors).forward();
  co_return;
}

Sections BareKernel::backward(Tensors& tensors) {
  const Gradients gradients = call(tensors).backward(tensors.result, tensors.dout);
  tensors.dq = gradients.dq;
  tensors.dkv = gradients.dkv;
  builder().release(tensors.result.lse);
  co_return;
}

KernelCall BareKernel::call(const Tensors& tensors) {
  return {
      builder(), habits(), tensors, tensors.kv, {tensors.q.layout, tensors.kv.k.layout, &work_}};
}

}  // namespace ringcast
