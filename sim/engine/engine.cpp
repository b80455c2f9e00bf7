#include "sim/engine/engine.hpp"

#include <algorithm>
#include <bit>

#include "sim/engine/deadlock.hpp"
#include "sim/engine/flows.hpp"
#include "sim/engine/messages.hpp"

namespace ringcast {
namespace {

constexpr Tick kLongestRun = Tick{1} << 61;

class Engine {
 public:
  Engine(const Topology& topology, TaskSource& source, const EngineOptions& options)
      : source_(source),
        options_(options),
        sms_(topology.cluster().gpu.sms),
        flows_(topology, options.link_efficiency, events_),
        ranks_(topology.gpus()) {
    for (RankState& state : ranks_)
      state.power = options.rest.count() * options.power_recovery * 1e9;
    for (const auto& [rank, speed] : topology.cluster().gpu_speeds) {
      if (rank < topology.gpus()) ranks_[rank].speed = speed;
    }
  }

  // Flattened: calls between the small steps below would cost a third of the time.
  [[gnu::flatten]] Outcome run() {
    // With nothing left to happen, a task that was not yet asked for may still unblock the others.
    while (!events_.empty() || pull_everywhere()) {
      if (!events_.empty()) {
        now_ = events_.pop(current_);
        if (now_ > kLongestRun) refuse_length();
        for (const Event event : current_) handle(event);
      }
      settle();
    }
    check_finished(ranks_, now_);
    return outcome();
  }

 private:
  [[noreturn, gnu::noinline]] static void refuse_length() {
    throw InputError("the run would take more than 70 years");
  }

  [[noreturn, gnu::noinline]] static void refuse_sizes(int sender, const Send& send,
                                                       const Receive& receive) {
    throw InputError("rank {} sends {} bytes to rank {}, which expects {}", sender,
                     send.bytes.value, send.peer, receive.bytes.value);
  }

  [[gnu::noinline]] bool pull_everywhere() {
    bool any = false;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      if (!pull(rank)) continue;
      mark_due(rank);
      any = true;
    }
    return any;
  }

  bool pull(int rank) {
    RankState& state = ranks_[rank];
    batch_.tasks.clear();
    batch_.sends.clear();
    batch_.receives.clear();
    while (!state.exhausted && batch_.tasks.empty()) state.exhausted = !source_.next(rank, batch_);
    if (batch_.tasks.empty()) return false;

    ++state.batches;
    const Send* sends = batch_.sends.data();
    const Receive* receives = batch_.receives.data();
    for (const Task& task : batch_.tasks) {
      StreamState& stream = state.streams[task.stream];
      if (stream.tasks.empty()) state.startable |= 1U << task.stream;
      IssuedTask& issued = *stream.tasks.extend();
      issued.task = task;
      issued.issued = state.host_clock;
      issued.batch = state.batches;
      state.host_clock += task.host;
      if (task.sends > 0) enqueue(stream.sends, sends, task.sends);
      if (task.receives > 0) enqueue(stream.receives, receives, task.receives);
    }
    return true;
  }

  void handle(Event event) {
    switch (event.kind) {
      case EventKind::flow_starts:
        flows_.start(now_, event.subject);
        break;
      case EventKind::flow_ends:
        if (flows_.finish(now_, event.subject)) arrive(flows_.ends(event.subject));
        break;
      case EventKind::kernel_ends:
        end_kernel(event.subject);
        break;
      case EventKind::task_issued:
        mark_due(event.subject);
        break;
    }
  }

  void mark_due(int rank) {
    if (!std::exchange(ranks_[rank].due, true)) due_.push_back(rank);
  }

  // Starts all that the events of this tick allow, and only then shares out the links.
  void settle() {
    for (std::size_t next = 0; next < due_.size(); ++next) {  // NOLINT(*-loop-convert): it grows.
      const int rank = due_[next];
      ranks_[rank].due = false;
      advance(rank);
    }
    due_.clear();
    flows_.rebalance(now_);
  }

  void advance(int rank) {
    RankState& state = ranks_[rank];
    for (int stream = next_startable(rank); stream >= 0; stream = next_startable(rank)) {
      const bool is_newest = state.streams[stream].tasks.front().batch == state.batches;
      start(rank, static_cast<Stream>(stream));
      if (is_newest) pull(rank);
    }
    if (state.running != RankState::kNoKernel) pace_kernel(rank);
    update_activity(state);
  }

  // Of the tasks that could start now, a wait or else the first issued; -1 if there is none.
  int next_startable(int rank) {
    RankState& state = ranks_[rank];
    int first = -1;
    Tick first_issued = kLongestRun;
    for (unsigned left = state.startable; left != 0; left &= left - 1) {
      const int stream = std::countr_zero(left);
      const auto& [task, issued, batch] = state.streams[stream].tasks.front();
      if (state.streams[task.after.stream].finished < task.after.count) continue;
      if (task.kind == TaskKind::wait) return stream;
      const bool needs_gpu = task.kind == TaskKind::kernel || !task.urgent;
      if ((needs_gpu && state.running != RankState::kNoKernel) || issued >= first_issued) continue;
      first = stream;
      first_issued = issued;
    }
    if (first < 0 || first_issued <= now_) return first;
    if (std::exchange(state.wake, first_issued) != first_issued) {
      events_.push(first_issued, {EventKind::task_issued, rank});
    }
    return -1;
  }

  void start(int rank, Stream index) {
    RankState& state = ranks_[rank];
    StreamState& stream = state.streams[index];
    const Task& task = stream.front();
    state.startable &= ~(1U << index);

    stream.begin = now_;
    if (task.kind == TaskKind::wait) return finish_task(rank, index);
    if (task.kind == TaskKind::kernel) return start_kernel(state, task);

    stream.posted = true;
    ++state.posted;
    state.held_sms += stream.held_sms = task.sms;
    state.memory_load += stream.memory_load = task.memory_share;
    if (task.kind == TaskKind::exchange) {
      post_exchange(rank, index);
    } else {
      post_collective(rank, index);
    }
  }

  void start_kernel(RankState& state, const Task& task) const {
    state.running = task.stream;
    state.kernel_end = now_ + task.duration;
    state.slowdown = 0;  // Not yet paced.
    if (options_.power_recovery == 0) return;
    const auto idle = static_cast<double>(now_ - state.kernel_left_the_gpu);
    state.power = std::min(state.power + idle * options_.power_recovery,
                           options_.power_reserve.count() * 1e9);
    const double saved = std::min(state.power, static_cast<double>(task.boost));
    state.power -= saved;
    state.kernel_end -= static_cast<Tick>(std::max(saved, 0.0));
  }

  // Stretches what is left of the running kernel if the transfers beside it have changed.
  void pace_kernel(int rank) {
    RankState& state = ranks_[rank];
    const Task& task = state.streams[state.running].front();
    double slowdown = 1;
    if (state.held_sms > 0) {
      const double held = std::min(state.held_sms, sms_ - 1);
      slowdown += task.sm_share * held / (sms_ - held) + task.memory_share * state.memory_load;
    }
    if (slowdown == state.slowdown) return;
    if (const double before = state.slowdown > 0 ? state.slowdown : state.speed;
        before != slowdown) {
      const double left = static_cast<double>(state.kernel_end - now_) * slowdown / before;
      state.kernel_end = now_ + static_cast<Tick>(std::min(left, 4e18));
    }
    state.slowdown = slowdown;
    events_.push(state.kernel_end, {EventKind::kernel_ends, rank});
  }

  void end_kernel(int rank) {
    RankState& state = ranks_[rank];
    if (state.running == RankState::kNoKernel || state.kernel_end != now_) return;
    state.kernel_left_the_gpu = now_;
    finish_task(rank, static_cast<Stream>(std::exchange(state.running, RankState::kNoKernel)));
    mark_due(rank);
  }

  void post_exchange(int rank, Stream index) {
    StreamState& stream = ranks_[rank].streams[index];
    stream.open = stream.front().sends + stream.front().receives;
    if (stream.open == 0) return end_transfer(rank, index);
    const auto posted_at = [&](int peer) {
      StreamState& other = ranks_[peer].streams[index];
      return other.posted && other.front().kind == TaskKind::exchange ? &other : nullptr;
    };
    for (Send& send : stream.front_sends()) {
      StreamState* other = posted_at(send.peer);
      if (other == nullptr) continue;
      if (Receive* receive = find_unmatched(other->front_receives(), rank)) {
        release_waiter(send.peer, rank);
        match(rank, send, *receive, index);
      }
    }
    for (Receive& receive : stream.front_receives()) {
      StreamState* other = posted_at(receive.peer);
      if (other == nullptr || receive.bytes == kMatched) continue;
      if (Send* send = find_unmatched(other->front_sends(), rank)) {
        release_waiter(receive.peer, rank);
        match(receive.peer, *send, receive, index);
      }
    }
  }

  void match(int sender, Send& send, Receive& receive, Stream index) {
    if (send.bytes != receive.bytes) refuse_sizes(sender, send, receive);
    flows_.open(now_, send, {sender, send.peer, index, false});
    send.bytes = receive.bytes = kMatched;
    ++ranks_[sender].flowing;
    ++ranks_[send.peer].flowing;
  }

  // Settles what the wait that `late` has just ended is put down to.
  void release_waiter(int waiter, int late) {
    RankState& state = ranks_[waiter];
    if (state.activity != Activity::waiting) return;
    RankState& cause = ranks_[late];
    cause.account(now_, cause.activity);
    state.account(now_,
                  cause.last_cause == Activity::transfer ? Activity::transfer : state.activity);
    state.activity = Activity::transfer;
  }

  [[gnu::noinline]] void post_collective(int rank, Stream index) {
    const Group group = ranks_[rank].streams[index].front().group;
    StreamState& leader = ranks_[group.first].streams[index];
    if (++leader.arrived < group.size) return;
    leader.arrived = leader.open = 0;
    for (int i = 0; i < group.size; ++i) {
      const int member = group.rank(i);
      StreamState& stream = ranks_[member].streams[index];
      if (!stream.posted || stream.front().group != group) {
        throw InputError("ranks {} and {} disagree on a collective's members", rank, member);
      }
      if (member != rank) release_waiter(member, rank);
      ++ranks_[member].flowing;
      leader.open += stream.front().sends;
      for (const Send& send : stream.front_sends()) {
        flows_.open(now_, send, {member, group.first, index, true});
      }
    }
    if (leader.open == 0) end_collective(group, index);
  }

  void arrive(Flows::Ends ends) {
    if (ends.collective) {
      StreamState& leader = ranks_[ends.receiver].streams[ends.stream];
      if (--leader.open == 0) end_collective(leader.front().group, ends.stream);
      return;
    }
    for (const int rank : {ends.sender, ends.receiver}) {
      RankState& state = ranks_[rank];
      --state.flowing;
      StreamState& stream = state.streams[ends.stream];
      if (--stream.open == 0) {
        end_transfer(rank, ends.stream);
      } else if (const Task& task = stream.front(); task.send_sms > 0) {
        const int freed = rank == ends.sender ? task.send_sms : task.sms - task.send_sms;
        const float relief =
            task.memory_share * static_cast<float>(freed) / static_cast<float>(task.sms);
        state.held_sms -= freed;
        stream.held_sms -= freed;
        state.memory_load -= relief;
        stream.memory_load -= relief;
        mark_due(rank);
      } else if (state.flowing == 0) {
        update_activity(state);
      }
    }
  }

  void end_collective(Group group, Stream index) {
    for (int i = 0; i < group.size; ++i) {
      --ranks_[group.rank(i)].flowing;
      end_transfer(group.rank(i), index);
    }
  }

  void end_transfer(int rank, Stream index) {
    RankState& state = ranks_[rank];
    StreamState& stream = state.streams[index];
    const Task& task = stream.front();
    stream.posted = false;
    state.held_sms -= stream.held_sms;
    state.memory_load = --state.posted == 0 ? 0 : state.memory_load - stream.memory_load;
    stream.sends.pop(task.sends);
    stream.receives.pop(task.receives);
    finish_task(rank, index);
    mark_due(rank);
  }

  void finish_task(int rank, Stream index) {
    RankState& state = ranks_[rank];
    StreamState& stream = state.streams[index];
    ++stream.finished;
    state.finish = now_;
    if (options_.trace) report(rank, index);
    stream.tasks.pop();
    if (!stream.tasks.empty()) state.startable |= 1U << index;
  }

  [[gnu::noinline]] void report(int rank, Stream index) {
    const StreamState& stream = ranks_[rank].streams[index];
    const Task& task = stream.front();
    options_.trace({rank, {index, stream.finished}, task.kind, task.activity, stream.begin, now_});
  }

  void update_activity(RankState& state) const {
    state.account(now_, state.activity);
    if (state.running != RankState::kNoKernel) {
      state.activity = state.streams[state.running].front().activity;
    } else if (state.posted > 0) {
      state.activity = state.flowing > 0 ? Activity::transfer : Activity::waiting;
    } else {
      state.activity = Activity::host;
    }
  }

  Outcome outcome() {
    Outcome outcome{{}, {}, flows_.carried(), flows_.capacities()};
    for (const RankState& state : ranks_) {
      RankOutcome& rank = outcome.ranks.emplace_back(RankOutcome{to_seconds(state.finish), {}});
      std::transform(state.spent.begin(), state.spent.end(), rank.breakdown.begin(), to_seconds);
      outcome.time = std::max(outcome.time, rank.finish);
    }
    return outcome;
  }

  TaskSource& source_;
  const EngineOptions& options_;
  int sms_;
  Tick now_ = 0;
  EventQueue events_;
  Flows flows_;
  std::vector<RankState> ranks_;
  std::vector<int> due_;
  std::vector<Event> current_;
  Batch batch_;
};

}  // namespace

Outcome simulate(const Topology& topology, TaskSource& source, const EngineOptions& options) {
  return Engine(topology, source, options).run();
}

}  // namespace ringcast
