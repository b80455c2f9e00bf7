#include "sim/strategy/sums.hpp"

#include "sim/strategy/kernel_call.hpp"

namespace ringcast {

ResultSum::ResultSum(Builder& builder, const Habits& habits, const Tensors& tensors)
    : builder_(builder), habits_(habits), form_(result_like(tensors.q, tensors.kv.v)) {}

void ResultSum::add(const Partial& part, const TokenSet& tokens) {
  if (habits_.merges == MergeTime::after_loop) {
    deferred_.emplace_back(part, &tokens);
  } else {
    merge(part, tokens);
  }
}

void ResultSum::merge(const Partial& part, const TokenSet& tokens) {
  // A library that sums in the input type starts from zeros; one in fp32 converts the first part.
  const bool starts_as_copy = !sum_ && habits_.sums_in_fp32 && &tokens == form_.out.layout;
  if (!sum_) {
    sum_ = builder_.allocate(Partial{form_.out.as(sum_type(habits_, form_.out)), form_.lse});
    if (!starts_as_copy) builder_.zero(*sum_);
  }
  if (starts_as_copy) {
    builder_.copy(part, *sum_, tokens);
  } else {
    builder_.launch(Merge{*sum_, part, &tokens});
  }
  if (deferred_.empty()) builder_.release(part);
}

Partial ResultSum::finish() {
  for (const auto& [part, tokens] : deferred_) merge(part, *tokens);
  for (const auto& [part, tokens] : deferred_) builder_.release(part);
  GradientSum<View> out(builder_, form_.out, sum_->out);
  return {out.finish(form_.out.type), sum_->lse};
}

}  // namespace ringcast
