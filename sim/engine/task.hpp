#pragma once

#include <cstdint>
#include <vector>

#include "sim/support/names.hpp"
#include "sim/support/ranks.hpp"
#include "sim/support/units.hpp"
#include "sim/topology/route_part.hpp"

// What the engine runs: priced work, with nothing left in it of attention or NCCL.
namespace ringcast {

// Whole nanoseconds, so that simultaneous events are exactly simultaneous.
using Tick = std::int64_t;

constexpr Tick to_ticks(Seconds time) {
  const double nanoseconds = time.count() * 1e9;
  return static_cast<Tick>(nanoseconds + (nanoseconds < 0 ? -0.5 : 0.5));
}
constexpr Seconds to_seconds(Tick ticks) { return Seconds(static_cast<double>(ticks) * 1e-9); }

// What a rank is held up by. The first that applies counts, so hidden transfers count for nothing.
enum class Activity : std::uint8_t { attention, auxiliary, transfer, waiting, host };
constexpr auto names_of(Activity /*tag*/) {
  return name_list("attention", "auxiliary", "transfer", "waiting", "host");
}

struct Send {
  std::int32_t peer;
  std::int32_t exit;  // The GPU through whose NIC it leaves the node; usually the sender.
  Bytes bytes;
  float most_per_second = 0;  // Its own limit in bytes, whatever the links allow; 0 for none.
  std::int32_t delay = 0;     // In ticks, on top of the route's latency.
  RoutePart part = RoutePart::whole;
};

struct Receive {
  std::int32_t peer;
  Bytes bytes;
};

enum class TaskKind : std::uint8_t {
  wait,        // Takes no time.
  kernel,      // A GPU runs one at a time, in the order of issue.
  exchange,    // Each message flows once both ends have posted; ends when all have arrived.
  collective,  // Only sends. They flow once the whole group has posted, and all members end
               // together.
};

constexpr bool is_transfer(TaskKind kind) { return kind >= TaskKind::exchange; }

struct Task {
  TaskKind kind = TaskKind::wait;
  Stream stream = 0;
  Activity activity = Activity::attention;  // Of a kernel.
  bool urgent = true;                       // A transfer that may start beside a running kernel.
  bool persistent = false;                  // A kernel that gives no SM up until it ends.
  bool summed = false;  // A collective whose sends are one flow on each link that they cross.
  Ticket after;
  std::int32_t host = 0;  // Ticks that the host spends before it can issue the next task.

  Tick duration = 0;  // Of a kernel with the GPU to itself, at the sustained clock.
  // What a kernel saves at most while the GPU has power in hand. A frugal kernel, which leaves some
  // in hand, has a negative one.
  Tick boost = 0;
  // A kernel runs 1 + sm_share x (SMs held / SMs left) + memory_share x (transfers' memory_share)
  // times slower. A transfer's memory_share is the fraction of memory bandwidth that it uses.
  float sm_share = 0;
  float memory_share = 0;

  std::int32_t sms = 0;  // Held by a transfer from when it is posted.
  // If set, one send holds this many of them and one receive the rest, each until it is done.
  std::int32_t send_sms = 0;
  std::int32_t sends = 0;
  std::int32_t receives = 0;
  Group group;  // Of a collective.

  [[nodiscard]] bool is_transfer() const { return ringcast::is_transfer(kind); }
};

// Consecutive tasks of one rank. Each takes its sends and receives from the lists in turn.
struct Batch {
  std::vector<Task> tasks;
  std::vector<Send> sends;
  std::vector<Receive> receives;

  void clear() {
    tasks.clear();
    sends.clear();
    receives.clear();
  }
};

// The engine asks for a rank's next batch once a task of its latest one has started.
class TaskSource {
 public:
  TaskSource() = default;
  TaskSource(const TaskSource&) = delete;
  TaskSource(TaskSource&&) = delete;
  TaskSource& operator=(const TaskSource&) = delete;
  TaskSource& operator=(TaskSource&&) = delete;
  virtual ~TaskSource() = default;

  // Fills the empty batch; false when the rank has no more.
  virtual bool next(int rank, Batch& batch) = 0;
};

}  // namespace ringcast
