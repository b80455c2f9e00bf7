#include "sim/strategy/kernel_call.hpp"

namespace ringcast {

Partial result_like(const View& q, const View& v) {
  Partial result{q.as(q.type), q.as(DataType::fp32)};
  result.out.dim = v.dim;
  result.lse.dim = 1;
  return result;
}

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
  const Partial result = builder_.allocate(result_like(call_.q, call_.kv.v));
  forward_into(result);
  return result;
}

void KernelCall::forward_into(const Partial& result) {
  if (habits_.strips_padding) {
    const AttentionCall call = stripped();
    const Partial compact = builder_.allocate(result_like(call.q, call.kv.v));
    builder_.launch(Attention{call, compact});
    builder_.zero(result);
    builder_.copy(compact, result, *call.queries);
    builder_.release(compact);
  } else {
    builder_.launch(Attention{call_, result});
  }
  release_temporaries();
}

Gradients KernelCall::backward(Partial final, View dout) {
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

Steps BareKernel::forward(Tensors& tensors) {
  tensors.result = call(tensors).forward();
  co_return;
}

Steps BareKernel::backward(Tensors& tensors) {
  const Gradients gradients = call(tensors).backward(tensors.result, tensors.dout);
  tensors.dq = gradients.dq;
  tensors.dkv = gradients.dkv;
  builder().release(tensors.result.lse);
  co_return;
}

KernelCall BareKernel::call(const Tensors& tensors) {
  return {builder(),
          habits(),
          {tensors.q, tensors.kv, tensors.q.layout, tensors.kv.k.layout, &work_,
           tensors.first_kv_head}};
}

}  // namespace ringcast
