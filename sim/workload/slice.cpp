#include "sim/workload/slice.hpp"

namespace ringcast {
namespace {

std::int64_t triangle(Index side) { return side > 0 ? side * (side + 1) / 2 : 0; }

}  // namespace

Slice Slice::tightened() const {
  if (queries.empty() || keys.empty() || lowest > highest) return {};
  Slice tight{transposed().keys_of(keys), keys_of(queries), lowest, highest};
  if (tight.queries.empty() || tight.keys.empty()) return {};
  tight.lowest = std::max(lowest, tight.keys.begin - (tight.queries.end - 1));
  tight.highest = std::min(highest, tight.keys.end - 1 - tight.queries.begin);
  return tight;
}

std::int64_t Slice::pairs() const {
  // Once tight, the band removes one whole triangle from each of two corners.
  const Slice tight = tightened();
  if (tight.queries.empty()) return 0;
  return tight.queries.size() * tight.keys.size() -
         triangle(tight.keys.end - 1 - tight.queries.begin - tight.highest) -
         triangle(tight.lowest - (tight.keys.begin - (tight.queries.end - 1)));
}

}  // namespace ringcast
