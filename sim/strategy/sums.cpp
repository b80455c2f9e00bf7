#include "sim/strategy/sums.hpp"

#include <utility>

namespace ringcast {

ResultSum::ResultSum(Builder& builder, const Habits& habits, const Tensors& tensors)
    : builder_(builder), habits_(habits), form_(tensors.result_for(tensors.q)) {}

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
    View out = part.out;
    std::optional<View> widened;
    for (int i = 0; i < habits_.merge_temporaries; ++i) {
      const View before =
          std::exchange(out, builder_.copied(out, out.over(tokens).as(DataType::fp32)));
      if (i == 1 && habits_.keeps_widened_part) {
        widened = before;
      } else if (i > 0) {
        builder_.release(before);
      }
    }
    // Both tensors of a part share one layout.
    const bool was_copied = habits_.merge_temporaries > 0;
    const Partial last{out,
                       was_copied ? builder_.copied(part.lse, part.lse.over(tokens)) : part.lse};
    builder_.launch_copy(Merge{*sum_, last, &tokens}, habits_.merge_kernel, habits_.merge_launches);
    if (was_copied) builder_.release(last);
    if (widened) builder_.release(*widened);
    if (habits_.rebuilds_halves && &tokens != form_.out.layout) rebuild();
  }
  if (deferred_.empty()) builder_.release(part);
}

void ResultSum::rebuild() {
  const Partial rebuilt = builder_.allocate(*sum_);
  builder_.copy(*sum_, rebuilt, *form_.out.layout);
  builder_.release(*std::exchange(sum_, rebuilt));
}

Partial ResultSum::finish() {
  for (const auto& [part, tokens] : deferred_) merge(part, *tokens);
  for (const auto& [part, tokens] : deferred_) builder_.release(part);
  GradientSum<View> out(builder_, form_.out, sum_->out);
  return {out.finish(form_.out.type), sum_->lse};
}

}  // namespace ringcast
