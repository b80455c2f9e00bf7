#include "sim/planning/bound.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "sim/costs/pricer.hpp"

namespace ringcast {
namespace {

constexpr int kSpreadRanks = 5;
// The engine rounds each task to a tick, and may round down.
constexpr double kRounding = 2;

double in_ticks(Tick ticks) { return static_cast<double>(ticks); }

struct TransferTicks {
  double sending = 0;
  double receiving = 0;
};

// The least time that one rank's transfers take.
class LinkReplay {
 public:
  LinkReplay(const Topology& topology, const EngineOptions& options, int rank)
      : topology_(topology), options_(options), router_(topology), rank_(rank) {}

  TransferTicks transfer(std::span<const Send> sends, std::span<const Receive> receives) {
    double longest = 0;
    double first_start = sends.empty() ? 0 : std::numeric_limits<double>::max();
    for (const Send& send : sends) {
      const Path& path = path_of(send.peer, send.exit);
      const auto bytes = static_cast<double>(send.bytes.value);
      const double start = send.delay + path.latency;
      first_start = std::min(first_start, start);
      if (send.most_per_second > 0) {
        longest = std::max(longest, start + bytes / send.most_per_second * 1e9);
      }
      load(path, bytes);
    }
    longest = std::max(longest, first_start + busiest());
    for (const Receive& receive : receives) {
      load(path_of(receive.peer, kIncoming), static_cast<double>(receive.bytes.value));
    }
    return {longest, busiest()};
  }

  // Of the busiest link over the pass, which this ends.
  double end_pass() {
    double most = 0;
    for (auto& [id, link] : links_) most = std::max(most, std::exchange(link.pass, 0));
    return most;
  }

 private:
  static constexpr int kIncoming = -1;
  struct Load {
    double ticks_per_byte = 0;
    double transfer = 0;
    double pass = 0;
  };
  struct Path {
    std::vector<Load*> links;
    double latency = 0;
  };

  const Path& path_of(int peer, int exit) {
    const auto [found, is_new] = paths_.try_emplace(std::int64_t{peer} << 32 | (exit + 1));
    Path& path = found->second;
    if (!is_new) return path;
    Route route;
    if (exit == kIncoming) {
      router_.find(peer, rank_, peer, route);
      keep_last_hops(route);
    } else {
      router_.find(rank_, peer, exit, route);
    }
    path.latency = route.latency.count() * 1e9;
    for (const LinkId id : route.links) {
      const Link& link = topology_.links()[id];
      const double efficiency = options_.link_efficiency.at(static_cast<std::size_t>(link.kind));
      links_[id].ticks_per_byte = 1e9 / (link.bandwidth.value * efficiency);
      path.links.push_back(&links_[id]);
    }
    return path;
  }

  // The sender chooses the NIC that a message leaves by, so only the way in is certain.
  void keep_last_hops(Route& route) const {
    const std::vector<Link>& all = topology_.links();
    decltype(route.links) kept;
    for (DeviceId at = rank_; kept.empty() || all[kept.back()].kind == LinkKind::pcie;) {
      const auto into = std::find_if(route.links.begin(), route.links.end(),
                                     [&](LinkId id) { return all[id].to == at; });
      if (into == route.links.end()) break;
      kept.push_back(*into);
      at = all[*into].from;
      route.links.erase(into);
    }
    route.links = kept;
  }

  void load(const Path& path, double bytes) {
    for (Load* link : path.links) {
      if (link->transfer == 0) loaded_.push_back(link);
      link->transfer += bytes * link->ticks_per_byte;
    }
  }

  double busiest() {
    double most = 0;
    for (Load* link : loaded_) {
      link->pass += link->transfer;
      most = std::max(most, std::exchange(link->transfer, 0));
    }
    loaded_.clear();
    return most;
  }

  const Topology& topology_;
  const EngineOptions& options_;
  Router router_;
  int rank_;
  std::unordered_map<LinkId, Load> links_;
  std::unordered_map<std::int64_t, Path> paths_;
  std::vector<Load*> loaded_;
};

// The earliest that each task of one rank's pass can end, in ticks.
class PassReplay {
 public:
  PassReplay(const Cluster& cluster, const EngineOptions& options, double speed)
      : sms_(cluster.gpu.sms),
        speed_(speed),
        recovery_(options.power_recovery / speed),
        frugal_(options.rest.count() * 1e9 * recovery_) {}

  void add(const Task& task, TransferTicks transfer) {
    std::vector<Mark>& stream = marks_.at(task.stream);
    double time = stream.empty() ? 0 : stream.back().time;
    Mark ready{task.kind == TaskKind::wait ? 0 : host_, 0};
    host_ += task.host;
    const std::vector<Mark>& awaited = marks_.at(task.after.stream);
    if (task.after.count > 0 && task.after.count <= awaited.size()) {
      const Mark& mark = awaited[task.after.count - 1];
      if (mark.time >= ready.time) ready = mark;
    }
    if (task.kind == TaskKind::exchange || task.kind == TaskKind::collective) {
      const double length = std::max(transfer.sending, transfer.receiving);
      stream.push_back({std::max(time, ready.time) + length - kRounding, slowed_});
      // A send and a receive with SMs of their own each give them back when they are done.
      const double share = static_cast<double>(task.send_sms) / std::max<int>(1, task.sms);
      return post(task,
                  share > 0 ? std::lerp(transfer.receiving, transfer.sending, share) : length);
    }
    if (task.after.count > 0) time += settle_slowdown(task);
    if (ready.time > time) {
      // The chain now runs through something else, behind which transfers may hide for nothing.
      time = ready.time;
      slowed_ = std::min(slowed_, ready.slowed);
      std::erase_if(open_, [&](const Open& open) { return open.from == task.stream; });
    }
    stream.push_back({time + (task.kind == TaskKind::kernel ? run(task) : 0), slowed_});
  }

  [[nodiscard]] double time() const {
    const double busy = kernels_ + slowed_;
    double chain = busy;
    for (const std::vector<Mark>& stream : marks_) {
      if (!stream.empty()) chain = std::max(chain, stream.back().time);
    }
    const double earned = recovery_ < 1 ? recovery_ * (chain - busy) + frugal_ : boost_;
    return chain - std::min(boost_, earned);
  }

 private:
  struct Mark {
    double time;
    double slowed;  // As of when the task was issued.
  };
  // A transfer that the stream which posted it has not waited for yet.
  struct Open {
    Ticket ticket;
    Stream from;
    double time;
    double sms_ratio;
    double memory_share;
  };

  double run(const Task& kernel) {
    const double time = in_ticks(kernel.duration) / speed_ - kRounding;
    kernels_ += time;
    (kernel.boost > 0 ? boost_ : frugal_) += std::abs(in_ticks(kernel.boost)) / speed_;
    if (kernel.activity == Activity::attention) attention_ = kernel;
    return time;
  }

  void post(const Task& task, double time) {
    const double held = std::min<int>(task.sms, sms_ - 1);
    const auto count = static_cast<std::uint32_t>(marks_.at(task.stream).size());
    const Open open{{task.stream, count}, task.after.stream, time, held / sms_, task.memory_share};
    double& most = slowdowns_.at(task.stream);
    most = std::max(most, open.memory_share + held / (sms_ - held));
    std::erase_if(open_, [&](const Open& other) { return other.ticket.stream == task.stream; });
    if (task.after.count == marks_.at(open.from).size()) open_.push_back(open);
  }

  // While the transfer that `task` waits for ran, its stream was either slowed or idle.
  double settle_slowdown(const Task& task) {
    const auto found = std::find_if(open_.begin(), open_.end(), [&](const Open& open) {
      return open.from == task.stream && open.ticket.stream == task.after.stream &&
             open.ticket.count <= task.after.count;
    });
    double lost = 0;
    if (found != open_.end()) {
      // Either attention or a copy ran beside it, and other transfers may have shared the blame.
      const double slowdown =
          std::min(found->memory_share, attention_.sm_share * found->sms_ratio +
                                            attention_.memory_share * found->memory_share);
      const double together = std::accumulate(slowdowns_.begin(), slowdowns_.end(), 1.0);
      lost = found->time * slowdown * std::min(1 / together, idle_loss(together));
      open_.erase(found);
    }
    if (open_.empty() && task.after.count == marks_.at(task.after.stream).size()) {
      slowdowns_.at(task.after.stream) = 0;
    }
    slowed_ += lost;
    return lost;
  }

  // For each unit of slowdown: an idle GPU loses all its time, but earns some back as power.
  [[nodiscard]] double idle_loss(double together) const {
    return std::max(0.0, 1 - recovery_) / std::max(together - 1, 1e-9);
  }

  int sms_;
  double speed_;
  double recovery_;
  double frugal_;  // Power in hand from the rest before the pass, and from frugal kernels.
  std::array<std::vector<Mark>, kStreams> marks_;
  std::array<double, kStreams> slowdowns_{};  // The most that each stream's transfers cause.
  std::vector<Open> open_;
  Task attention_;
  double host_ = 0;
  double kernels_ = 0;
  double slowed_ = 0;
  double boost_ = 0;
};

// Messages of unequal size end one at a time, and the links are shared out again after each.
std::int64_t events_of(std::span<const Send> sends) {
  const auto differ = [](const Send& a, const Send& b) { return a.bytes != b.bytes; };
  const std::int64_t count = std::ssize(sends);
  const bool uneven = std::adjacent_find(sends.begin(), sends.end(), differ) != sends.end();
  return 1 + count * (uneven ? count : 1);
}

struct RankBound {
  std::array<double, 2> ticks{};  // Of each pass.
  RankTotals totals;
  double pairs = 0;
  std::int64_t events = 0;
};

RankBound replay_rank(const Topology& topology, const Schedule& schedule, Pricer& pricer, int rank,
                      int passes) {
  const Cluster& cluster = topology.cluster();
  const auto speed = cluster.gpu_speeds.find(rank);
  Program program(schedule, rank);
  LinkReplay links(topology, pricer.engine_options(), rank);
  RankBound bound;
  Step step;
  Batch batch;
  for (int pass = 0; pass < passes; ++pass) {
    PassReplay replay(cluster, pricer.engine_options(),
                      speed == cluster.gpu_speeds.end() ? 1 : speed->second);
    while (program.next(step)) {
      batch.tasks.clear();
      batch.sends.clear();
      batch.receives.clear();
      pricer.price(rank, step, batch, bound.totals);

      std::span<const Send> sends = batch.sends;
      std::span<const Receive> receives = batch.receives;
      for (const Task& task : batch.tasks) {
        replay.add(task, links.transfer(sends.first(task.sends), receives.first(task.receives)));
        bound.events += events_of(sends.first(task.sends));
        sends = sends.subspan(task.sends);
        receives = receives.subspan(task.receives);
      }
    }
    bound.ticks.at(pass) = std::max(replay.time(), links.end_pass() * (1 - 1e-6));
    if (pass == 0) bound.pairs = bound.totals.pairs;
  }
  return bound;
}

}  // namespace

Bound lower_bound(const Machine& machine, const Topology& topology, const Job& job,
                  const Pack& pack, WorkTables* shared) {
  const std::unique_ptr<Schedule> schedule = make_schedule(job, pack, shared);
  Pricer pricer(job, machine.cluster, *machine.profile, machine.nccl_minor);
  Bound bound;
  std::array<double, 2> ticks{};
  const auto replay = [&](int rank) {
    const RankBound one =
        replay_rank(topology, *schedule, pricer, rank, has_backward(job.kernel) ? 2 : 1);
    ticks = {std::max(ticks[0], one.ticks[0]), std::max(ticks[1], one.ticks[1])};
    bound.peak_memory = std::max(bound.peak_memory, one.totals.peak_memory);
    bound.rank_events = std::max(bound.rank_events, one.events);
    ++bound.ranks_replayed;
    return one.pairs;
  };
  // The last rank sends out of its node, and has the most of a causal mask that is split unevenly.
  const int last = machine.gpus - 1;
  const double share = replay(last) * job.split.ring / schedule->mask().pairs();
  std::set<int> others;
  if (std::abs(share - 1) > 0.05) {
    for (int i = 0; i < kSpreadRanks; ++i)
      others.insert(machine.gpus * (2 * i + 1) / (2 * kSpreadRanks + 1));
  }
  // Stripes of earlier ranks lose their diagonal, and with it the alignment of their tiles.
  if (job.split.layout == LayoutKind::striped) others.insert(0);
  const auto& speeds = machine.cluster.gpu_speeds;
  const auto slowest = std::min_element(speeds.begin(), speeds.lower_bound(last),
                                        [](auto& a, auto& b) { return a.second < b.second; });
  if (slowest != speeds.lower_bound(last)) others.insert(slowest->first);
  others.erase(last);
  for (const int rank : others) replay(rank);
  bound.time = Seconds((ticks[0] + ticks[1]) * 1e-9);
  return bound;
}

Seconds compute_floor(const Machine& machine, const Job& job, double pairs) {
  // So many whole tiles that nothing else counts, with and without the check of ragged edges.
  constexpr std::int64_t kBlocks = std::int64_t{1} << 28;
  const Tiling tiling = tiling_of(job.kernel, job.mask, job.shape);
  const TileLoad load{kBlocks * kBlocks, kBlocks, 0, kBlocks};
  double fastest = 1;
  for (const auto& [rank, speed] : machine.cluster.gpu_speeds) fastest = std::max(fastest, speed);

  Seconds floor{};
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    if (pass == Pass::backward && !has_backward(job.kernel)) continue;
    const AttentionCost cost(KernelParameters::read(*machine.profile, job.kernel, pass),
                             machine.cluster.gpu, job.kernel, pass, job.mask, job.shape);
    const TileShape tile = pass == Pass::forward ? tiling.forward : tiling.backward;
    const double tiles = pairs / static_cast<double>(tile.owned * tile.walked);
    const Seconds all = std::min(cost.time({0, 0, 0, load, load}, 0, 0, 1, 1),
                                 cost.time({0, 1, 1, load, load}, 1, 1, 1, 1));
    floor += all / static_cast<double>(load.tiles) * tiles * job.shape.heads;
  }
  // Only a GPU that starts rested can spend more power than it saves.
  const double gain =
      job.habits().rest.count() > 0 ? machine.profile->at("gpu.burst_gain").value : 0;
  return floor * std::max(0.0, 1 - 1e-5 - gain) / (machine.gpus * fastest);
}

}  // namespace ringcast
