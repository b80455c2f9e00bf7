#include "sim/costs/pricer.hpp"

namespace ringcast {
namespace {

// An attention or NCCL call passes through several layers, where a copy is one launch.
constexpr int kLaunchesInACall = 4;

double traffic_of(const View& view, Index rows) {
  return static_cast<double>(view.row_bytes().value * rows);
}
double traffic_of(const View& view) { return traffic_of(view, view.layout->rows()); }

AttentionCost cost_of(const Job& job, const Cluster& cluster, const Profile& profile, Pass pass) {
  return {KernelParameters::read(profile, job.kernel, pass),
          cluster.gpu,
          job.kernel,
          pass,
          job.mask,
          job.shape,
          job.habits().reserved_sms};
}

NcclParameters nccl_under(Implementation library, const Profile& profile) {
  NcclParameters parameters = NcclParameters::read(profile);
  parameters.channel_rate[static_cast<std::size_t>(LinkKind::network)] *=
      profile.at(fmt::format("{}.channel_efficiency", name_of(library))).value;
  return parameters;
}

}  // namespace

class Pricer::Visitor {
 public:
  Visitor(Pricer& pricer, int rank, const Step& step, Batch& batch, RankTotals& totals)
      : pricer_(pricer), rank_(rank), step_(step), batch_(batch), totals_(totals) {}

  void operator()(const Allocate& allocate) { reach(totals_.memory += allocate.size); }
  void operator()(const Release& release) { totals_.memory -= release.size; }
  void operator()(const Bind& /*bind*/) {}
  void operator()(const Wait& /*wait*/) { batch_.tasks.emplace_back(); }

  void operator()(const Attention& attention) { attend(attention.call, false); }
  void operator()(const AttentionBackward& attention) { attend(attention.call, true); }

  void operator()(const Move& move) {
    const Index rows = move.tokens->rows();
    const double traffic =
        traffic_of(move.from, rows) + traffic_of(move.to, rows) * (move.add ? 2 : 1);
    if (move.add && move.from.type == move.to.type && move.tokens == move.to.layout)
      return stream_through(traffic);
    copy(traffic);
  }
  void operator()(const Fill& fill) { stream_through(traffic_of(fill.view)); }
  void operator()(const Permute& permute) {
    copy(traffic_of(permute.whole) + traffic_of(permute.split));
  }
  void operator()(const Merge& merge) {
    const Index rows = merge.tokens->rows();
    const double traffic = traffic_of(merge.part.out, rows) + 2 * traffic_of(merge.sum.out, rows) +
                           3 * traffic_of(merge.sum.lse, rows);
    copy(traffic * (pricer_.habits_.merge_kernel ? pricer_.library_efficiency_ : 1),
         pricer_.habits_.merge_launches);
  }

  void operator()(const Matmul& matmul) {
    const Flops flops{2 * static_cast<double>(matmul.rows) * static_cast<double>(matmul.inner) *
                      static_cast<double>(matmul.columns)};
    // With it goes the sum over tokens that gives the bias its gradient.
    stream_through(2 * static_cast<double>(matmul.inner * matmul.columns));
    batch_.tasks.back().duration += to_ticks(flops / pricer_.matmul_rate_);
    batch_.tasks.back().boost = 0;
    pricer_.usage_.products += flops / pricer_.matmul_rate_;
  }

  void operator()(const Exchange& exchange) {
    Task& task = transfer(exchange.paired ? 2 : 1);
    pricer_.nccl_.price(rank_, exchange, step_, task, batch_);
    if (pricer_.latent_share_ != 1) {
      for (Send& send : std::span(batch_.sends).last(task.sends))
        send.bytes = as_latent(send.bytes);
      for (Receive& receive : std::span(batch_.receives).last(task.receives))
        receive.bytes = as_latent(receive.bytes);
    }
    const std::span<const Message> sends = step_.messages_in(exchange.sends);
    Bytes sent;
    for (const Message& send : sends) sent += as_latent(send.region.size);
    totals_.sent += sent;
    if (exchange.all_to_all) {
      pricer_.usage_.of(CollectiveKind::alltoall).add(sent, exchange.communicator);
    } else if (!sends.empty()) {
      pricer_.usage_.of(CollectiveKind::sendrecv)
          .add(as_latent(sends.front().region.size), exchange.communicator);
    }
    for (const Message& receive : step_.messages_in(exchange.receives))
      totals_.received += as_latent(receive.region.size);
  }
  void operator()(Collective collective) {
    if (collective.kind != CollectiveKind::alltoall && pricer_.latent_share_ != 1) {
      collective.input.size = as_latent(collective.input.size);
      collective.output.size = as_latent(collective.output.size);
    }
    pricer_.nccl_.price(rank_, collective, transfer(1), batch_);
    const int members = collective.communicator.size;
    const Bytes size = std::max(collective.input.size, collective.output.size);
    pricer_.usage_.of(collective.kind).add(size, collective.communicator);
    Bytes traded = size / members * (members - 1);
    if (collective.kind == CollectiveKind::sendrecv) traded = size;
    if (collective.kind == CollectiveKind::all_reduce) traded = traded * 2;
    totals_.sent += traded;
    totals_.received += traded;
  }

 private:
  [[nodiscard]] Bytes as_latent(Bytes expanded) const {
    return {static_cast<std::int64_t>(static_cast<double>(expanded.value) * pricer_.latent_share_)};
  }

  void reach(Bytes memory) { totals_.peak_memory = std::max(totals_.peak_memory, memory); }
  void copy(double traffic, int launches = 1) {
    batch_.tasks.push_back(pricer_.copy_task(traffic, launches));
  }
  // Filling, and adding like to like, run at the speed of a plain copy in every library.
  void stream_through(double traffic) { copy(traffic * pricer_.library_efficiency_); }

  void attend(const AttentionCall& call, bool backward) {
    const Index queries = call.queries->rows();
    const Index keys = call.keys->rows();
    // A ragged kernel's workspace spans the rows between its documents too.
    const bool gaps = pricer_.ragged_ && call.work->slices > 1;
    const KernelSize size{*call.work,
                          queries,
                          keys,
                          gaps ? call.q.layout->rows() : queries,
                          gaps ? call.kv.k.layout->rows() : keys,
                          call.q.heads,
                          call.kv.k.heads,
                          backward,
                          !backward && totals_.follows_transfer};
    const PricedKernel& kernel =
        pricer_.kernels_.at(size, [&] { return pricer_.price_kernel(size); });
    batch_.tasks.push_back(kernel.task);
    pricer_.usage_.kernels += kernel.usage;
    reach(totals_.memory + kernel.workspace);
    totals_.pairs +=
        static_cast<double>(call.work->pairs) / (pricer_.block_sparse_ ? call.kv.k.heads : 1);
  }

  Task& transfer(int calls) {
    return batch_.tasks.emplace_back(Task{.activity = Activity::transfer,
                                          .urgent = pricer_.habits_.urgent_transfers,
                                          .host = calls * kLaunchesInACall * pricer_.host_});
  }

  Pricer& pricer_;
  int rank_;
  const Step& step_;
  Batch& batch_;
  RankTotals& totals_;
};

Pricer::Pricer(const Job& job, const Cluster& cluster, const Profile& profile, int nccl_minor)
    : habits_(job.habits()),
      block_sparse_(is_block_sparse(job.mask.kind)),
      ragged_(job.kernel == Kernel::cudnn && has_documents(job.mask.kind)),
      persistent_forward_(job.kernel == Kernel::cudnn &&
                          cluster.gpu.architecture >= Architecture::hopper),
      forward_(cost_of(job, cluster, profile, Pass::forward)),
      backward_(cost_of(job, cluster, profile, Pass::backward)),
      nccl_(nccl_under(job.implementation, profile), cluster, nccl_minor),
      batch_size_(job.shape.batch),
      job_speed_(job.split.gpus() > 1 ? profile.at("gpu.job_speed").value : 1) {
  const auto value = [&](std::string_view name) { return profile.at(name).value; };
  const auto of_library = [&](std::string_view name) {
    return value(fmt::format("{}.{}", name_of(job.implementation), name));
  };
  options_.link_efficiency = NcclParameters::read(profile).link_efficiency;
  options_.power_recovery = value("gpu.power_recovery");
  options_.power_reserve = microseconds(value("gpu.power_reserve_us"));
  options_.rest = habits_.rest;
  library_efficiency_ = of_library("copy_efficiency");
  seconds_per_byte_ =
      1 / (cluster.gpu.memory_bandwidth.value * value("gpu.copy_efficiency") * library_efficiency_);
  kernel_gap_ = value("gpu.gap_us") * 1e-6;
  if (habits_.head_start.count() > 0) head_start_ = habits_.head_start + Seconds(kernel_gap_);
  matmul_rate_ = cluster.gpu.peak * value("gpu.matmul_efficiency");
  if (job.sent_latent && job.split.ring > 1) {
    const auto [rank, rope_dim] = *job.sent_latent;
    const int dims = job.shape.head_dim + job.shape.v_head_dim;
    const int kv_heads = std::max(1, job.shape.kv_heads * job.split.ring / job.split.gpus());
    latent_share_ = static_cast<double>(rank + rope_dim) / (kv_heads * dims);
    expansion_ = Flops{2.0 * job.shape.batch * rank * (dims - rope_dim)} / matmul_rate_;
  }
  burst_gain_ = std::min(value("gpu.burst_gain"), 0.5);
  copy_recovery_ = value("gpu.copy_recovery");
  // SMs left free for transfers are already paid for.
  sm_share_ = habits_.reserved_sms > 0 ? 0 : static_cast<float>(value("gpu.sm_sensitivity"));
  memory_share_ = static_cast<float>(value("gpu.memory_sensitivity"));
  host_ = static_cast<std::int32_t>(to_ticks(microseconds(of_library("host_us"))));
}

Pricer::PricedKernel Pricer::price_kernel(const KernelSize& size) const {
  const AttentionCost& cost = size.backward ? backward_ : forward_;
  // Backward, the expansion is done again, and has two gradients.
  const double expansions = size.backward ? 3 : 1;
  const Seconds alone = cost.time(size.work, size.queries, size.keys, size.heads, size.kv_heads);
  const double pairs = static_cast<double>(size.work.pairs) / (block_sparse_ ? size.kv_heads : 1);
  const Seconds time = alone / job_speed_ +
                       expansion_ * (expansions * static_cast<double>(size.keys * size.kv_heads)) +
                       (size.follows_transfer ? head_start_ : Seconds{});
  return {
      {.kind = TaskKind::kernel,
       .persistent = !size.backward && persistent_forward_,
       .host = kLaunchesInACall * host_,
       .duration = to_ticks(std::min(time, Seconds(3e9))),
       .boost = to_ticks(std::min(time, Seconds(1)) * burst_gain_),
       .sm_share = sm_share_,
       .memory_share = memory_share_},
      cost.workspace(size.work, size.spanned_queries, size.spanned_keys, size.heads, size.kv_heads),
      KernelUsage::of_one_call(alone, static_cast<double>(size.queries), pairs,
                               1.0 * batch_size_ * size.heads)};
}

Task Pricer::copy_task(double traffic, int launches) const {
  const Seconds time(launches * kernel_gap_ + traffic * seconds_per_byte_);
  return {.kind = TaskKind::kernel,
          .activity = Activity::auxiliary,
          .host = launches * host_,
          .duration = to_ticks(time),
          .boost = -to_ticks(time * copy_recovery_),
          .memory_share = 1};
}

[[gnu::flatten]] void Pricer::price(int rank, const Step& step, Batch& batch, RankTotals& totals) {
  Visitor visitor(*this, rank, step, batch, totals);
  for (const Operation& operation : step.operations) {
    std::visit(visitor, operation.action);
    if (!operation.is_on_stream()) continue;
    if (const Task& task = batch.tasks.back(); task.kind != TaskKind::wait)
      totals.follows_transfer = task.is_transfer();
    if (operation.fused && batch.tasks.back().kind == TaskKind::kernel) batch.tasks.back() = {};
    batch.tasks.back().stream = operation.stream;
    batch.tasks.back().after = operation.after;
  }
}

}  // namespace ringcast
