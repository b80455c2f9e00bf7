#include "runtime/program/expansion.hpp"

#include <cmath>

#include "runtime/program/slicing.hpp"
#include "sim/support/random.hpp"

namespace ringcast::runtime {
namespace {

constexpr std::uint64_t kFirstWeightSeed = 1000;

// A product needs its rows side by side. Scattered ones go through scratch memory: an input is
// gathered by `copies` before the products, and an output is scattered by them afterwards.
Tensor side_by_side(const TokenRows& rows, bool is_output, const Expansion& expansion,
                    std::vector<Primitive>& copies) {
  RowMap map;
  Index count = 0;
  for (const Run& run : rows.runs) {
    if (run.count == 0) continue;
    append_rows(
        map, is_output ? RowSpan{count, run.row, run.count} : RowSpan{run.row, count, run.count});
    count += run.count;
  }
  if (map.size() == 1) return rows.tensor.from_row(is_output ? map[0].to : map[0].from);
  Tensor packed = rows.tensor;
  packed.address = expansion.scratch(packed.row_bytes() * count);
  copies.emplace_back(is_output ? CopyRows{packed, rows.tensor, map}
                                : CopyRows{rows.tensor, packed, map});
  return packed;
}

}  // namespace

std::vector<float> head_weights(int kv_head, int rank, int columns) {
  Random random(kFirstWeightSeed + kv_head);
  const float unit = std::exp2(-6 - std::round(std::log2(static_cast<float>(rank)) / 2));
  std::vector<float> weights(Index{rank} * columns);
  for (float& weight : weights) weight = static_cast<float>(random.between(-111, 111)) * unit;
  return weights;
}

ExpansionWeights add_weights(const Expand& expand, Listing& listing) {
  const auto& [k, v] = expand.kv;
  const int rank = expand.latent.k.dim;
  const Index rope = expand.latent.v.dim;
  const Index own = k.dim - rope;
  const auto columns = static_cast<int>(own + v.dim);
  std::vector<float> keys(Index{rank} * k.heads * k.dim);
  std::vector<float> copies(rope * k.heads * k.dim);
  std::vector<float> values(Index{rank} * v.heads * v.dim);
  for (int head = 0; head < k.heads; ++head) {
    const std::vector<float> weights = head_weights(expand.first_kv_head + head, rank, columns);
    for (Index row = 0; row < rank; ++row) {
      std::copy_n(&weights[row * columns], own, &keys[(row * k.heads + head) * k.dim]);
      std::copy_n(&weights[row * columns + own], v.dim, &values[(row * v.heads + head) * v.dim]);
    }
    for (Index row = 0; row < rope; ++row) copies[(row * k.heads + head) * k.dim + own + row] = 1;
  }
  return {listing.add_constant(keys, k.type), listing.add_constant(copies, k.type),
          listing.add_constant(values, k.type)};
}

std::vector<Primitive> lower_expansion(const Expansion& expansion) {
  const bool backward = expansion.backward;
  const Index lines = count_tokens(expansion.k.runs) * expansion.k.tensor.batch;
  if (lines == 0) return {};
  std::vector<Primitive> primitives;
  std::vector<Primitive> scatters;
  const auto packed = [&](const TokenRows& rows, bool is_output) {
    return side_by_side(rows, is_output, expansion, is_output ? scatters : primitives);
  };
  const Tensor latent = packed(expansion.latent, backward);
  const Tensor rope = packed(expansion.rope, backward);
  const Tensor k = packed(expansion.k, !backward);
  const Tensor v = packed(expansion.v, !backward);
  const auto multiply = [&](const Tensor& narrow, Address weights, const Tensor& wide, bool adds) {
    const Tensor& from = backward ? wide : narrow;
    const Tensor& to = backward ? narrow : wide;
    primitives.emplace_back(Gemm{lines, from.width(), to.width(), from.address, weights, to.address,
                                 k.type, backward, adds});
  };
  multiply(latent, expansion.weights.keys, k, false);
  multiply(rope, expansion.weights.rope, k, !backward);
  multiply(latent, expansion.weights.values, v, backward);
  primitives.insert(primitives.end(), scatters.begin(), scatters.end());
  return primitives;
}

}  // namespace ringcast::runtime
