#include "sim/engine/deadlock.hpp"

#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr std::size_t kDeadlockLines = 6;

std::string describe_block(IssuedTask& issued, bool posted) {
  const Task& task = issued.task;
  if (!posted) return fmt::format("for task {} of stream {}", task.after.count, task.after.stream);
  for (const Send& send : issued.sends.all()) {
    if (task.kind == TaskKind::exchange && send.bytes != kMatched) {
      return fmt::format("to send to rank {}", send.peer);
    }
  }
  for (const Receive& receive : issued.receives.all()) {
    if (receive.bytes != kMatched) return fmt::format("to receive from rank {}", receive.peer);
  }
  return fmt::format("for a collective of ranks {} to {}", task.group.first, task.group.last());
}

}  // namespace

void check_finished(std::span<const RankState> ranks, Tick now) {
  std::vector<std::string> lines;
  for (const RankState& state : ranks) {
    for (Stream index = 0; index < kStreams && lines.size() < kDeadlockLines; ++index) {
      IssuedTask* front = state.streams[index].front;
      if (front == nullptr) continue;
      lines.push_back(fmt::format("rank {} stream {} waits {}", state.rank, index,
                                  describe_block(*front, (state.posted & only(index)) != 0)));
    }
  }
  if (lines.empty()) return;
  throw InputError("the schedule deadlocks at {}: {}", describe(to_seconds(now)),
                   list_words(lines, "and"));
}

}  // namespace ringcast
