#include "runtime/check/reference.hpp"

#include <Eigen/Core>
#include <cmath>
#include <mutex>

#include "runtime/program/expansion.hpp"
#include "sim/support/error.hpp"
#include "sim/support/parallel.hpp"
#include "sim/support/random.hpp"

namespace ringcast::runtime {
namespace {

using Doubles = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using HeadOf = Eigen::Map<Doubles, 0, Eigen::OuterStride<>>;

constexpr Index kRowsAtOnce = 128;
constexpr double kMostElements = 0x1p25;
constexpr double kMostProducts = 0x1p38;

std::vector<Index> part_of_each_token(const std::vector<Index>& edges) {
  std::vector<Index> parts;
  for (std::size_t part = 1; part < edges.size(); ++part) {
    parts.resize(edges[part], static_cast<Index>(part) - 1);
  }
  return parts;
}

// Whether a query may see a key, one pair at a time.
class Rule {
 public:
  Rule(const Mask& mask, int kv_head) : spec_(mask.spec()) {
    if (is_block_sparse(spec_.kind)) {
      map_ = &mask.block_maps().at(kv_head);
      query_part_ = part_of_each_token(map_->query_edges());
      key_part_ = part_of_each_token(map_->key_edges());
      return;
    }
    for (const Range document : mask.documents()) starts_.push_back(document.begin);
    starts_.push_back(std::max(spec_.tokens, spec_.kv_tokens));
    query_part_ = key_part_ = part_of_each_token(starts_);
  }

  [[nodiscard]] bool allows(Index query, Index key) const {
    const Index behind = query + spec_.kv_tokens - spec_.tokens - key;
    const Index own = query_part_[query];
    const Index other = key_part_[key];
    const bool near = std::abs(behind) <= spec_.window;
    switch (spec_.kind) {
      case MaskKind::full:
      case MaskKind::full_document:
        return own == other;
      case MaskKind::causal:
      case MaskKind::causal_document:
        return own == other && behind >= 0;
      case MaskKind::full_sliding_window:
      case MaskKind::full_sliding_window_document:
        return own == other && near;
      case MaskKind::causal_sliding_window:
      case MaskKind::causal_sliding_window_document:
        return own == other && near && behind >= 0;
      case MaskKind::share_question:
        return behind >= 0 && (own == other || other == 0);
      case MaskKind::causal_blockwise:
        return behind >= 0 && (own == other || own == query_part_.back());
      case MaskKind::global_sliding:
        return near || std::min(query, key) < spec_.global_tokens;
      case MaskKind::prefix_lm_causal:
      case MaskKind::prefix_lm_document:
        return own == other && (behind >= 0 || key - starts_[own] < spec_.prefix);
      case MaskKind::block_causal_document:
        return own == other && key / spec_.block <= query / spec_.block;
      case MaskKind::uniform_block:
      case MaskKind::variable_block:
        break;
    }
    return map_->keeps(own, other);
  }

 private:
  MaskSpec spec_;
  const BlockMap* map_ = nullptr;
  std::vector<Index> starts_;
  std::vector<Index> query_part_;  // The document or the block.
  std::vector<Index> key_part_;
};

HeadOf head_of(WholeTensor& tensor, int sequence, int head) {
  return {&tensor.values[tensor.index(0, sequence, head)], tensor.tokens, tensor.dim,
          Eigen::OuterStride<>(tensor.index(1, 0, 0))};
}

void softmax(Doubles& scores, Index first_query, const Rule& rule) {
  for (Index i = 0; i < scores.rows(); ++i) {
    double total = 0;
    for (Index j = 0; j < scores.cols(); ++j) {
      // Scores of these inputs are far too small to overflow.
      total += scores(i, j) = rule.allows(first_query + i, j) ? std::exp(scores(i, j)) : 0;
    }
    if (total > 0) scores.row(i) /= total;
  }
}

// Multiples of 1/64 below 2 in size fit both 16-bit types, and have about unit variance.
void draw_input(WholeTensor& tensor, Role role) {
  Random random(static_cast<std::uint64_t>(role) + 1);
  for (double& value : tensor.values) value = static_cast<double>(random.between(-111, 111)) / 64;
}

}  // namespace

Problem::Problem(const Mask& mask, const Shape& shape, std::optional<Latent> compressed)
    : mask_(mask), latent_(compressed) {
  using enum Role;
  for (const Role role : all_of<Role>()) {
    const bool of_keys = is_of_keys(role);
    const bool of_scores = role == q || role == k || role == dq || role == dk;
    WholeTensor& tensor = (*this)[role];
    tensor = {of_keys ? mask.spec().kv_tokens : mask.spec().tokens, shape.batch,
              of_keys ? shape.kv_heads : shape.heads,
              of_scores ? shape.head_dim : shape.v_head_dim};
    if (is_latent(role)) {
      const Latent widths = latent_.value_or(Latent{});
      tensor.heads = 1;
      tensor.dim = role == rope || role == drope ? widths.rope_dim : widths.rank;
    }
    tensor.values.resize(tensor.index(tensor.tokens, 0, 0));
    if (is_input(role)) draw_input(tensor, role);
  }
}

std::array<Role, 4> Problem::outputs() const {
  return {Role::out, Role::dq, latent_ ? Role::dlatent : Role::dk,
          latent_ ? Role::drope : Role::dv};
}

void Problem::solve(int share, int shares) {
  if (latent_) expand(Pass::forward);
  attend(share, shares);
  if (latent_) expand(Pass::backward);
}

// Each head's key is [latent Wk, rope], and its value is latent Wv.
void Problem::expand(Pass pass) {
  Problem& self = *this;
  const auto [rank, rope] = *latent_;
  const int own = self[Role::k].dim - rope;
  const int v_dim = self[Role::v].dim;
  for (int head = 0; head < self[Role::k].heads; ++head) {
    const std::vector<float> drawn = head_weights(head, rank, own + v_dim);
    Doubles weights(rank, own + v_dim);
    std::ranges::copy(drawn, weights.data());
    const Doubles of_keys = weights.leftCols(own);
    const Doubles of_values = weights.rightCols(v_dim);
    for (int sequence = 0; sequence < self[Role::k].batch; ++sequence) {
      const auto part = [&](Role role) {
        return head_of(self[role], sequence, is_latent(role) ? 0 : head);
      };
      if (pass == Pass::forward) {
        const Doubles latent = part(Role::latent);
        part(Role::k).leftCols(own) = Doubles(latent * of_keys);
        part(Role::k).rightCols(rope) = part(Role::rope);
        part(Role::v) = Doubles(latent * of_values);
      } else {
        part(Role::dlatent) += Doubles(Doubles(part(Role::dk).leftCols(own)) * of_keys.transpose());
        part(Role::dlatent) += Doubles(Doubles(part(Role::dv)) * of_values.transpose());
        part(Role::drope) += part(Role::dk).rightCols(rope);
      }
    }
  }
}

void Problem::attend(int share, int shares) {
  Problem& self = *this;
  const int heads = self[Role::q].heads;
  const int tasks = self[Role::q].batch * heads;
  const double scale = 1 / std::sqrt(self[Role::q].dim);
  std::mutex shared_heads;
  parallel_for(ceil_div(tasks - share, shares), 0, [&](std::size_t index) {
    const int task = share + static_cast<int>(index) * shares;
    const int sequence = task / heads;
    const int head = task % heads;
    const int kv_head = head / (heads / self[Role::k].heads);
    const Rule rule(mask_, kv_head);
    const Doubles k = head_of(self[Role::k], sequence, kv_head);
    const Doubles v = head_of(self[Role::v], sequence, kv_head);
    Doubles dk = Doubles::Zero(k.rows(), k.cols());
    Doubles dv = Doubles::Zero(v.rows(), v.cols());
    for (Index top = 0; top < self[Role::q].tokens; top += kRowsAtOnce) {
      const Index count = std::min(kRowsAtOnce, self[Role::q].tokens - top);
      const Doubles q = head_of(self[Role::q], sequence, head).middleRows(top, count) * scale;
      const Doubles dout = head_of(self[Role::dout], sequence, head).middleRows(top, count);
      Doubles p = q * k.transpose();
      softmax(p, top, rule);
      Doubles ds = dout * v.transpose();
      for (Index i = 0; i < count; ++i) {
        const double mean = ds.row(i).dot(p.row(i));
        ds.row(i) = (ds.row(i).array() - mean) * p.row(i).array();
      }
      head_of(self[Role::out], sequence, head).middleRows(top, count) = Doubles(p * v);
      head_of(self[Role::dq], sequence, head).middleRows(top, count) = Doubles(ds * k) * scale;
      dk += ds.transpose() * q;
      dv += p.transpose() * dout;
    }
    const std::lock_guard lock(shared_heads);
    head_of(self[Role::dk], sequence, kv_head) += dk;
    head_of(self[Role::dv], sequence, kv_head) += dv;
  });
}

void require_checkable(const MaskSpec& mask, const Shape& shape) {
  const double row = 1.0 * shape.batch * shape.heads * std::max(shape.head_dim, shape.v_head_dim);
  const auto most =
      static_cast<Index>(std::min(kMostElements / row, std::sqrt(kMostProducts / row)));
  const Index tokens = std::max(mask.tokens, mask.kv_tokens);
  if (tokens <= most) return;
  throw InputError(
      "tokens = {}: is too long for the fp64 reference; at most {} with this batch and these heads",
      tokens, most);
}

}  // namespace ringcast::runtime
