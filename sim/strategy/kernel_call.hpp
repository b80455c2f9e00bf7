#pragma once

#include <boost/container/static_vector.hpp>

#include "sim/strategy/part.hpp"

// One attention kernel, with the copies that a library makes around it.
namespace ringcast {

// The form of the attention of `q` with values `v`, not yet in any buffer.
Partial result_like(const View& q, const View& v);

struct Gradients {
  View dq;
  Kv dkv;
};

class KernelCall {
 public:
  KernelCall(Builder& builder, const Habits& habits, const AttentionCall& call)
      : builder_(builder), habits_(habits), call_(call) {}

  // Copies the zigzag halves that the call names into tensors of their own, if the library does.
  KernelCall& halve_queries();
  KernelCall& halve_keys();

  // Results are new buffers in the layouts of q and kv, valid on the call's queries and keys.
  Partial forward();
  Gradients backward(Partial final, View dout);

  // For a result that is already allocated, in q's layout.
  void forward_into(const Partial& result);

 private:
  View temporary(const View& from, const TokenSet& tokens);
  AttentionCall stripped();
  void release_temporaries();

  Builder& builder_;
  const Habits& habits_;
  AttentionCall call_;
  boost::container::static_vector<View, 12> temporaries_;
};

// The whole of one rank's attention in one kernel.
class BareKernel final : public Part {
 public:
  BareKernel(Builder& builder, const Habits& habits, const Work& work)
      : Part(builder, habits), work_(work) {}

  Steps forward(Tensors& tensors) override;
  Steps backward(Tensors& tensors) override;

 private:
  KernelCall call(const Tensors& tensors);

  const Work& work_;
};

}  // namespace ringcast
