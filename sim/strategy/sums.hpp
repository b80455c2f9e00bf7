#pragma once

#include <optional>
#include <vector>

#include "sim/strategy/part.hpp"

// Running sums over the steps of a pass. Each takes over the parts that it is given.
namespace ringcast {

// Of dQ (View) or dKV (Kv), in the layout and type of `form`.
template <class Tensor>
class GradientSum {
 public:
  GradientSum(Builder& builder, const Tensor& form, std::optional<Tensor> start = std::nullopt)
      : builder_(builder), form_(form), sum_(start) {}

  // `part` is valid on `tokens`.
  void add(const Tensor& part, const TokenSet& tokens) {
    const bool is_whole = &tokens == first(form_).layout;
    if (!sum_ && is_whole && first(part).type == first(form_).type) {
      sum_ = part;
      return;
    }
    if (sum_) {
      builder_.add(part, *sum_, tokens);
    } else {
      sum_ = builder_.allocate(form_);
      if (!is_whole) builder_.zero(*sum_);
      builder_.copy(part, *sum_, tokens);
    }
    builder_.release(part);
  }

  Tensor finish(DataType type) {
    if (!sum_) {
      sum_ = builder_.allocate(form_.as(type));
      builder_.zero(*sum_);
    }
    if (first(*sum_).type == type) return *sum_;
    const Tensor converted = builder_.copied(*sum_, sum_->as(type));
    builder_.release(*sum_);
    return converted;
  }

 private:
  static const View& first(const View& view) { return view; }
  static const View& first(const Kv& kv) { return kv.k; }

  Builder& builder_;
  Tensor form_;
  std::optional<Tensor> sum_;
};

// The type in which a library sums outputs and dQ across steps.
inline DataType sum_type(const Habits& habits, const View& input) {
  return habits.sums_in_fp32 ? DataType::fp32 : input.type;
}

// Of partial attention results, by log-sum-exp.
class ResultSum {
 public:
  ResultSum(Builder& builder, const Habits& habits, const Tensors& tensors);

  void add(const Partial& part, const TokenSet& tokens);
  // On the main stream, which must have waited for every part.
  Partial finish();

 private:
  void merge(const Partial& part, const TokenSet& tokens);
  void rebuild();

  Builder& builder_;
  const Habits& habits_;
  Partial form_;
  std::optional<Partial> sum_;
  std::vector<std::pair<Partial, const TokenSet*>> deferred_;
};

}  // namespace ringcast
