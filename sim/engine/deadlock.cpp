#include "sim/engine/deadlock.hpp"

#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr std::size_t kDeadlockLines = 6;

std::string describe_block(StreamState& stream) {
  const Task& task = stream.front();
  if (!stream.posted) {
    return fmt::format("for task {} of stream {}", task.after.count, task.after.stream);
  }
  for (const Send& send : stream.front_sends()) {
    if (task.kind == TaskKind::exchange && send.bytes != kMatched) {
      return fmt::format("to send to rank {}", send.peer);
    }
  }
  for (const Receive& receive : stream.front_receives()) {
    if (receive.bytes != kMatched) return fmt::format("to receive from rank {}", receive.peer);
  }
  return fmt::format("for a collective of ranks {} to {}", task.group.first, task.group.last());
}

}  // namespace

void check_finished(std::span<RankState> ranks, Tick now) {
  std::vector<std::string> lines;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    for (Stream index = 0; index < kStreams && lines.size() < kDeadlockLines; ++index) {
      StreamState& stream = ranks[rank].streams[index];
      if (stream.tasks.empty()) continue;
      lines.push_back(
          fmt::format("rank {} stream {} waits {}", rank, index, describe_block(stream)));
    }
  }
  if (lines.empty()) return;
  throw InputError("the schedule deadlocks at {}: {}", describe(to_seconds(now)),
                   list_words(lines, "and"));
}

}  // namespace ringcast
