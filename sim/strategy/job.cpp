#include "sim/strategy/job.hpp"

#include <fmt/core.h>

#include <bit>
#include <deque>

#include "sim/kernels/tiling.hpp"
#include "sim/strategy/distribution.hpp"
#include "sim/strategy/head_exchange.hpp"
#include "sim/strategy/kernel_call.hpp"
#include "sim/workload/cut.hpp"

namespace ringcast {
namespace {

// Tensor parallelism splits the heads, Ulysses splits them again, and a distribution does the rest.
class JobSchedule final : public Schedule {
 public:
  JobSchedule(const Job& job, const Pack& pack, WorkTables* shared)
      : job_(job),
        habits_(job.habits()),
        declarations_(declarations_of(job)),
        mask_(job.mask, pack, job.shape.kv_heads),
        setup_{&mask_, job.kernel, job.shape.v_head_dim, job.sent_latent && job.split.ring > 1},
        distribution_(distribute(
            {job_, habits_, mask_, tiling_of(job.kernel, job.mask, job.shape), shared})) {
    const int pieces = job.split.ulysses;
    for (int member = 0; member < job.split.ring && pieces > 1; ++member) {
      const TokenSet& shard = distribution_->queries(member);
      const Index rows = shard.rows() / pieces;
      for (int piece = 0; piece < pieces; ++piece) {
        pieces_.emplace_back(rows, [&shard, range = Range{piece * rows, (piece + 1) * rows}] {
          return runs_in_rows(shard.runs(), range);
        });
      }
    }
  }

  [[nodiscard]] int ranks() const override { return job_.split.gpus(); }
  [[nodiscard]] const Declarations& declarations() const override { return declarations_; }
  [[nodiscard]] const Mask& mask() const override { return mask_; }
  [[nodiscard]] Index padded_tokens() const override { return distribution_->padded_tokens(); }

  // Neighbours that split the heads differ only in which heads they take.
  [[nodiscard]] int lanes() const override {
    if (is_block_sparse(job_.mask.kind)) return 1;
    const Split& split = job_.split;
    const bool joins_ulysses =
        std::has_single_bit(static_cast<unsigned>(split.tensor_parallel)) &&
        (split.placement == Placement::head_first || split.ring == 1) &&
        !splits_unevenly(job_.shape.kv_heads / split.tensor_parallel, split.ulysses);
    const auto alike =
        static_cast<unsigned>(split.tensor_parallel * (joins_ulysses ? split.ulysses : 1));
    return 1 << std::countr_zero(alike);
  }

  Sections write(Builder& builder) const override {
    const int rank = builder.rank();
    const Split& split = job_.split;
    const int tensor_rank = rank % split.tensor_parallel;
    const Range heads = head_share({0, job_.shape.heads}, split.tensor_parallel, tensor_rank);
    const Range kv_heads = head_share({0, job_.shape.kv_heads}, split.tensor_parallel, tensor_rank);
    const auto bind = [&](Role role, const View& view, Range of) {
      builder.host(Bind{role, view, static_cast<int>(of.begin)});
    };
    const auto bind_kv = [&](const Kv& kv, std::array<Role, 2> whole, std::array<Role, 2> latent) {
      const auto [first, second] = setup_.is_latent ? latent : whole;
      bind(first, kv.k, setup_.is_latent ? Range{} : kv_heads);
      bind(second, kv.v, setup_.is_latent ? Range{} : kv_heads);
    };
    builder.use_efficiencies(job_.library_costs.copy_efficiency,
                             job_.library_costs.channel_efficiency);
    if (habits_.copy_kernels) builder.tune_moves();
    const std::unique_ptr<Part> part = make_part(builder, kv_heads);

    Tensors tensors = allocate_inputs(builder, heads, kv_heads);
    bind(Role::q, tensors.q, heads);
    bind_kv(tensors.kv, {Role::k, Role::v}, {Role::latent, Role::rope});
    if (job_.indexer && job_.indexer->heads > 0) score_keys(builder, *tensors.q.layout);
    co_yield part->forward(tensors);
    bind(Role::out, tensors.result.out, heads);
    co_yield Pause::phase;
    if (!job_.has_backward()) co_return;

    tensors.dout = builder.allocate(tensors.result.out);
    bind(Role::dout, tensors.dout, heads);
    co_yield part->backward(tensors);
    bind(Role::dq, tensors.dq, heads);
    bind_kv(tensors.dkv, {Role::dk, Role::dv}, {Role::dlatent, Role::drope});
    for (int product = 0; product < projection_gradients(job_.benchmark); ++product) {
      for (const View& view : {tensors.dq, tensors.dkv.k, tensors.dkv.v})
        project_back(builder, view);
    }
  }

 private:
  // A linear layer's gradient, and with it the sum over tokens that is its bias's.
  static void project_back(Builder& builder, const View& gradient) {
    for (const Index rows : {kProjectionWidth, Index{1}}) {
      builder.launch(Matmul{.rows = rows,
                            .inner = gradient.layout->rows() * gradient.batch,
                            .columns = Index{gradient.heads} * gradient.dim,
                            .type = gradient.type,
                            .right = gradient.region()});
    }
  }

  // The indexer's scores, as one product of the queries with as many keys as they see on average.
  void score_keys(Builder& builder, const TokenSet& queries) const {
    std::vector<Slice> earlier;
    for (const Range document : mask_.documents())
      earlier.push_back({document, document, -kUnbounded, 0});
    std::int64_t pairs = 0;
    for (const Slice& slice : cut(earlier, queries.runs(), Runs{{0, mask_.spec().tokens}}))
      pairs += slice.pairs();
    if (pairs == 0) return;
    const Indexer& indexer = *job_.indexer;
    const Index heads =
        ceil_div(indexer.heads, indexer.by_kv_head ? job_.split.tensor_parallel : 1);
    builder.launch(Matmul{.rows = queries.rows() * job_.shape.batch * heads,
                          .inner = indexer.head_dim,
                          .columns = ceil_div(pairs, queries.rows()),
                          .type = job_.shape.type,
                          .reduces_product = true});
  }

  std::unique_ptr<Part> make_part(Builder& builder, Range kv_heads) const {
    const Group head_group = job_.split.head_group(builder.rank());
    const Group ring_group = job_.split.ring_group(builder.rank());
    auto inner = distribution_->part(
        builder, ring_group,
        head_share(kv_heads, head_group.size, head_group.index_of(builder.rank())));
    if (head_group.size == 1) return inner;
    const TokenSet& shard = distribution_->queries(ring_group.index_of(builder.rank()));
    std::optional<UnevenHeads> uneven;
    if (splits_unevenly(kv_heads.size(), head_group.size)) {
      uneven.emplace(builder, head_group, shard, static_cast<int>(kv_heads.size()), unnamed_rows_);
    }
    return std::make_unique<HeadExchange>(builder, habits_, head_group, shard, uneven,
                                          std::move(inner));
  }

  Tensors allocate_inputs(Builder& builder, Range heads, Range kv_heads) const {
    const int rank = builder.rank();
    const int member = job_.split.ring_group(rank).index_of(rank);
    const int piece = member * job_.split.ulysses + job_.split.head_group(rank).index_of(rank);
    const TokenSet& queries = pieces_.empty() ? distribution_->queries(member) : pieces_[piece];
    const TokenSet& keys = pieces_.empty() ? distribution_->keys(member) : pieces_[piece];
    const Shape& shape = job_.shape;
    const auto tensor = [&](const TokenSet& tokens, Range of, int dim) {
      return builder.allocate(View{&tokens,
                                   {},
                                   -1,
                                   shape.batch,
                                   static_cast<std::int16_t>(of.size()),
                                   static_cast<std::int16_t>(dim),
                                   shape.type});
    };
    Tensors tensors{&setup_, tensor(queries, heads, shape.head_dim), {}, kv_heads};
    if (const auto& latent = job_.sent_latent; setup_.is_latent) {
      tensors.kv = {tensor(keys, {0, 1}, latent->rank), tensor(keys, {0, 1}, latent->rope_dim)};
    } else {
      tensors.kv = {tensor(keys, kv_heads, shape.head_dim),
                    tensor(keys, kv_heads, shape.v_head_dim)};
    }
    return tensors;
  }

  Job job_;
  Habits habits_;
  Declarations declarations_;
  Mask mask_;
  AttentionSetup setup_;
  std::unique_ptr<Distribution> distribution_;
  std::deque<TokenSet> pieces_;  // Each shard cut among its all-to-all group.
  mutable UnnamedRows unnamed_rows_;
};

}  // namespace

Habits Job::habits() const {
  if (split.gpus() == 1) return {.skips_needless = true};
  return library->habits_for(*this);
}

Work Job::undivided_work(const Mask& drawn) const {
  return count_work(drawn, Runs{{0, drawn.spec().tokens}}, Runs{{0, drawn.spec().kv_tokens}},
                    tiling_of(kernel, mask, shape), {0, shape.kv_heads});
}

Flops Job::flops(double pairs, Pass pass) const {
  const double forward =
      2 * pairs * shape.batch * shape.heads * (shape.head_dim + shape.v_head_dim);
  return {forward * (pass == Pass::forward ? 1 : pass == Pass::backward ? 2.5 : 3.5)};
}

std::string describe_mask(const Job& job) {
  if (job.indexer) return fmt::format("indexed (top {})", job.mask.window + 1);
  return std::string(name_of(job.mask.kind));
}

Declarations declarations_of(const Job& job) {
  const Seconds rest = rest_before_pass(job.benchmark);
  Declarations declarations{attention_streams(job.habits().urgent_transfers),
                            {{std::string(name_of(Pass::forward)), rest}},
                            job.library_costs.launch_time};
  // On one GPU a prediction is of the kernel alone.
  if (job.split.gpus() > 1) declarations.entry_time = job.library_costs.entry_time;
  if (job.has_backward())
    declarations.phases.push_back({std::string(name_of(Pass::backward)), rest});
  return declarations;
}

std::unique_ptr<Schedule> make_schedule(const Job& job, const Pack& pack, WorkTables* shared) {
  invariant(job.library != nullptr, "a job has a library");
  return std::make_unique<JobSchedule>(job, pack, shared);
}

}  // namespace ringcast
