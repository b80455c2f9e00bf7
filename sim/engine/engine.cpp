#include "sim/engine/engine.hpp"

#include <algorithm>

#include "sim/engine/deadlock.hpp"
#include "sim/engine/flows.hpp"

namespace ringcast {
namespace {

constexpr Tick kLongestRun = Tick{1} << 61;

class Engine {
 public:
  Engine(const Topology& topology, TaskSource& source, const EngineOptions& options)
      : source_(source),
        options_(options),
        sms_(topology.cluster().gpu.sms),
        lanes_(topology, options.lanes),
        flows_(topology, lanes_, options.link_efficiency, events_),
        ranks_(lanes_.run_of(topology.gpus())) {
    for (int rank = 0; rank < topology.gpus(); rank += lanes_.count()) {
      at(rank).rank = rank;
      at(rank).gpu.power = options.rest.count() * options.power_recovery * 1e9;
    }
    for (const auto& [rank, speed] : topology.cluster().gpu_speeds) {
      if (rank < topology.gpus()) at(rank).gpu.speed = speed;
    }
  }

  // Flattened: calls between the small steps below would cost a third of the time.
  [[gnu::flatten]] Outcome run() {
    // With nothing left to happen, a task that was not yet asked for may still unblock the others.
    while (!events_.empty() || pull_everywhere()) {
      if (!events_.empty()) handle_tick();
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

  // The state of the rank, or of the one that stands for it.
  RankState& at(int rank) { return ranks_[lanes_.run_of(rank)]; }

  [[gnu::noinline]] bool pull_everywhere() {
    bool any = false;
    for (RankState& state : ranks_) {
      if (!pull(state)) continue;
      mark_due(state);
      any = true;
    }
    return any;
  }

  bool pull(RankState& state) {
    batch_.clear();
    while (!state.exhausted && batch_.tasks.empty()) {
      state.exhausted = !source_.next(state.rank, batch_);
    }
    if (batch_.tasks.empty()) return false;

    ++state.batches;
    flows_.expect(batch_.sends.size());
    const Send* sends = batch_.sends.data();
    const Receive* receives = batch_.receives.data();
    for (const Task& task : batch_.tasks) {
      IssuedTask& issued = state.pool.take(tasks_);
      issued.task = task;
      issued.begin = state.host_clock;
      issued.batch = state.batches;
      state.host_clock += task.host;
      if (task.is_transfer()) {
        issued.sends.assign(sends, task.sends);
        issued.receives.assign(receives, task.receives);
      }
      state.enqueue(issued);
    }
    return true;
  }

  void handle_tick() {
    now_ = events_.pop(current_);
    if (now_ > kLongestRun) refuse_length();
    const std::span<const Event> events = current_;
    for (std::size_t i = 0; i < events.size(); ++i) {
      const std::size_t ahead = i + Flows::kAhead;
      if (ahead < events.size() && events[ahead].kind == EventKind::flow_ends) {
        flows_.prefetch_finish(events[ahead].subject);
      }
      handle(events[i]);
    }
  }

  void handle(Event event) {
    switch (event.kind) {
      case EventKind::flow_starts:
        flows_.start(event.subject);
        break;
      case EventKind::flow_ends:
        if (flows_.finish(now_, event.subject)) arrive(flows_.ends(event.subject));
        break;
      case EventKind::kernel_ends:
        end_kernel(at(event.subject));
        break;
      case EventKind::task_issued:
        mark_due(at(event.subject));
        break;
    }
  }

  void mark_due(RankState& state) {
    if (!std::exchange(state.due, true)) due_.push_back(&state);
  }

  // Starts all that the events of this tick allow, and only then shares out the links.
  void settle() {
    for (std::size_t next = 0; next < due_.size(); ++next) {  // NOLINT(*-loop-convert): it grows.
      if (next + 2 < due_.size()) due_[next + 2]->prefetch_fronts();
      due_[next]->due = false;
      advance(*due_[next]);
    }
    due_.clear();
    flows_.rebalance(now_);
  }

  void advance(RankState& state) {
    while (IssuedTask* issued = next_startable(state)) {
      const bool is_newest = issued->batch == state.batches;
      start(state, *issued);
      if (is_newest) pull(state);
    }
    if (state.gpu.kernel != nullptr && state.gpu.pace(now_, sms_)) {
      events_.push(state.gpu.kernel_end, {EventKind::kernel_ends, state.rank});
    }
    state.update_activity(now_);
  }

  // Of the tasks that could start now, a wait or else the first issued.
  IssuedTask* next_startable(RankState& state) {
    IssuedTask* first = nullptr;
    for (unsigned left = state.ready; left != 0; left &= left - 1) {
      IssuedTask* issued = state.streams[first_of(left)].front;
      const Task& task = issued->task;
      if (task.kind == TaskKind::wait) return issued;
      if (!state.gpu.admits(task)) continue;
      if (first == nullptr || issued->begin < first->begin) first = issued;
    }
    if (first == nullptr || first->begin <= now_) return first;
    if (std::exchange(state.wake, first->begin) != first->begin) {
      events_.push(first->begin, {EventKind::task_issued, state.rank});
    }
    return nullptr;
  }

  void start(RankState& state, IssuedTask& issued) {
    const Task& task = issued.task;
    state.ready ^= only(task.stream);
    issued.begin = now_;
    if (task.kind == TaskKind::wait) return finish_task(state, issued);
    if (task.kind == TaskKind::kernel) return state.gpu.start(now_, issued, options_);

    state.posted |= only(task.stream);
    state.gpu.held_sms += task.sms;
    state.gpu.memory_load += task.memory_share;
    if (task.kind == TaskKind::exchange) {
      post_exchange(state, issued);
    } else {
      post_collective(state, issued);
    }
  }

  void end_kernel(RankState& state) {
    if (state.gpu.kernel == nullptr || state.gpu.kernel_end != now_) return;
    finish_task(state, *std::exchange(state.gpu.kernel, nullptr));
    if (state.ready == 0) return state.update_activity(now_);
    mark_due(state);
  }

  static IssuedTask* posted_on(RankState& state, Stream stream, TaskKind kind) {
    if ((state.posted & only(stream)) == 0) return nullptr;
    IssuedTask* issued = state.streams[stream].front;
    return issued->task.kind == kind ? issued : nullptr;
  }

  void post_exchange(RankState& state, IssuedTask& issued) {
    const Stream stream = issued.task.stream;
    issued.open = issued.task.sends + issued.task.receives;
    if (issued.open == 0) return end_transfer(state, issued);
    for (Send& send : issued.sends.all()) {
      RankState& peer = at(send.peer);
      IssuedTask* other = posted_on(peer, stream, TaskKind::exchange);
      if (other == nullptr) continue;
      if (Receive* receive =
              other->receives.find_unmatched(lanes_.seen_by(send.peer, state.rank))) {
        peer.stop_waiting(now_, state);
        match(state, send, peer, *receive, stream);
      }
    }
    for (Receive& receive : issued.receives.all()) {
      RankState& peer = at(receive.peer);
      IssuedTask* other = posted_on(peer, stream, TaskKind::exchange);
      if (other == nullptr || receive.bytes == kMatched) continue;
      if (Send* send = other->sends.find_unmatched(lanes_.seen_by(receive.peer, state.rank))) {
        peer.stop_waiting(now_, state);
        match(peer, *send, state, receive, stream);
      }
    }
  }

  void match(RankState& sender, Send& send, RankState& receiver, Receive& receive, Stream stream) {
    if (send.bytes != receive.bytes) refuse_sizes(sender.rank, send, receive);
    flows_.open(now_, send, {sender.rank, receiver.rank, stream, false});
    send.bytes = receive.bytes = kMatched;
    ++sender.flowing;
    ++receiver.flowing;
  }

  [[gnu::noinline]] void post_collective(RankState& state, const IssuedTask& issued) {
    const Stream stream = issued.task.stream;
    const Group group = lanes_.first_lane(issued.task.group);
    StreamState& leader = at(group.first).streams[stream];
    if (++leader.arrived < group.size) return;
    leader.arrived = 0;
    int open = 0;
    for (int i = 0; i < group.size; ++i) {
      RankState& member = at(group.rank(i));
      IssuedTask* part = posted_on(member, stream, TaskKind::collective);
      if (part == nullptr || part->task.group != issued.task.group) {
        throw InputError("ranks {} and {} disagree on a collective's members", state.rank,
                         member.rank);
      }
      if (&member != &state) member.stop_waiting(now_, state);
      ++member.flowing;
      for (const Send& send : part->sends.all()) {
        if (part->task.summed) {
          flows_.add_to_sums(member.rank, send);
        } else {
          flows_.open(now_, send, {member.rank, group.first, stream, true});
          ++open;
        }
      }
    }
    open += flows_.open_sums(now_, {group.first, group.first, stream, true});
    leader.front->open = open;
    if (open == 0) end_collective(leader.front->task);
  }

  void arrive(Flows::Ends ends) {
    if (ends.collective) {
      IssuedTask& leader = *at(ends.receiver).streams[ends.stream].front;
      if (--leader.open == 0) end_collective(leader.task);
      return;
    }
    end_message(at(ends.sender), ends.stream, true);
    end_message(at(ends.receiver), ends.stream, false);
  }

  void end_message(RankState& state, Stream stream, bool sent) {
    --state.flowing;
    IssuedTask& issued = *state.streams[stream].front;
    Task& task = issued.task;
    if (--issued.open == 0) {
      end_transfer(state, issued);
    } else if (task.send_sms > 0) {
      const int freed = sent ? task.send_sms : task.sms - task.send_sms;
      const float relief =
          task.memory_share * static_cast<float>(freed) / static_cast<float>(task.sms);
      state.gpu.held_sms -= freed;
      task.sms -= freed;
      state.gpu.memory_load -= relief;
      task.memory_share -= relief;
      mark_due(state);
    } else if (state.flowing == 0) {
      state.update_activity(now_);
    }
  }

  [[gnu::noinline]] void end_collective(const Task& task) {
    const Group group = lanes_.first_lane(task.group);
    const Stream stream = task.stream;
    for (int i = 0; i < group.size; ++i) {
      RankState& member = at(group.rank(i));
      --member.flowing;
      end_transfer(member, *member.streams[stream].front);
    }
  }

  void end_transfer(RankState& state, IssuedTask& issued) {
    state.posted ^= only(issued.task.stream);
    state.gpu.held_sms -= issued.task.sms;
    state.gpu.memory_load =
        state.posted == 0 ? 0 : state.gpu.memory_load - issued.task.memory_share;
    issued.sends.clear();
    issued.receives.clear();
    finish_task(state, issued);
    mark_due(state);
  }

  void finish_task(RankState& state, IssuedTask& issued) {
    state.finish = now_;
    state.dequeue(issued);
    if (tracing_) report(state, issued);
    state.pool.give_back(issued);
  }

  [[gnu::noinline]] void report(const RankState& state, const IssuedTask& issued) {
    const Task& task = issued.task;
    const Ticket ticket{task.stream, state.streams[task.stream].finished};
    for (int lane = 0; lane < lanes_.count(); ++lane) {
      options_.trace({state.rank + lane, ticket, task.kind, task.activity, issued.begin, now_});
    }
  }

  [[gnu::noinline]] Outcome outcome() {
    Outcome outcome{{}, {}, flows_.carried(), flows_.capacities(), lanes_.count()};
    for (const RankState& state : ranks_) {
      RankOutcome rank{to_seconds(state.finish), {}};
      std::transform(state.spent.begin(), state.spent.end(), rank.breakdown.begin(), to_seconds);
      outcome.ranks.insert(outcome.ranks.end(), lanes_.count(), rank);
      outcome.time = std::max(outcome.time, rank.finish);
    }
    return outcome;
  }

  TaskSource& source_;
  const EngineOptions& options_;
  bool tracing_ = options_.trace != nullptr;
  int sms_;
  Tick now_ = 0;
  Lanes lanes_;
  EventQueue events_;
  Flows flows_;
  TaskPool::Store tasks_;
  std::vector<RankState> ranks_;
  std::vector<RankState*> due_;
  std::vector<Event> current_;
  Batch batch_;
};

}  // namespace

Outcome simulate(const Topology& topology, TaskSource& source, const EngineOptions& options) {
  return Engine(topology, source, options).run();
}

}  // namespace ringcast
