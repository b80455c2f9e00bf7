// How a library runs a strategy. The strategies read these and never ask which library it is.
#pragma once

#include <cstdint>
#include <functional>

#include "sim/support/names.hpp"
#include "sim/support/units.hpp"

namespace ringcast {

struct Setting;

enum class MergeTime : std::uint8_t { each_step, after_loop };
constexpr auto names_of(MergeTime /*tag*/) { return name_list("each_step", "after_loop"); }

enum class GradientRoute : std::uint8_t {
  follows_keys,    // dKV trails its block by one step, and a last hop takes it home.
  through_window,  // The same, but it first closes each inner ring and then takes the outer one.
  reversed,        // The ring turns round, so a rank's own block comes last and no hop is left.
};
constexpr auto names_of(GradientRoute /*tag*/) {
  return name_list("follows_keys", "through_window", "reversed");
}

enum class GradientWire : std::uint8_t { input_type, fp32, fp32_in_first_window };
constexpr auto names_of(GradientWire /*tag*/) {
  return name_list("input_type", "fp32", "fp32_in_first_window");
}

// How the KV blocks of a ring reach their steps.
enum class Rotation : std::uint8_t {
  send_receive,  // From one member to the next.
  all_to_all,    // The same, but issued as an all-to-all of the whole group with one nonempty part.
  all_gather,    // All at once, while the first step runs.
};
constexpr auto names_of(Rotation /*tag*/) {
  return name_list("send_receive", "all_to_all", "all_gather");
}

// The direction in which Ulysses copies a tensor both before and after its all-to-all.
enum class SecondCopy : std::uint8_t { none, to_heads, to_tokens, both };
constexpr auto names_of(SecondCopy /*tag*/) {
  return name_list("none", "to_heads", "to_tokens", "both");
}

// Each field has a line in the table of habits.cpp, which gives it its name in a library's file.
struct Habits {
  // Sends a block only to ranks that attend to it, and runs a ring of one as a bare kernel.
  bool skips_needless = false;
  bool joins_kv = false;         // Concatenates K and V to send them as one message.
  bool joins_gradients = false;  // Concatenates a ring step's dK and dV before adding them.
  bool keeps_blocks = false;     // Frees no received block before the forward pass ends.
  int compute_streams = 1;
  bool copies_halves = false;   // Copies a zigzag half out rather than pointing at it.
  bool strips_padding = false;  // Gathers the real rows before each kernel, and scatters after.
  // Clears a kernel's outputs first, since it leaves the padding between documents unwritten.
  bool zeroes_outputs = false;
  // Moves rows with kernels of its own, at the speed of a plain copy. Transposes stay slower.
  bool copy_kernels = false;
  MergeTime merges = MergeTime::each_step;
  int merge_launches = 1;
  bool merge_kernel = false;  // Merges in one hand-written kernel, at the speed of a plain copy.
  int merge_temporaries = 0;  // fp32 copies of the output that an unfused merge writes and reads.
  bool sums_in_fp32 = true;   // The output and dQ, across steps.
  GradientRoute gradient_route = GradientRoute::follows_keys;
  GradientWire gradient_wire = GradientWire::input_type;
  bool one_communicator = false;      // KV and dKV queue behind each other.
  bool paired = false;                // Ungrouped send and receive.
  bool single_ring_is_outer = false;  // A plain ring is a double ring with windows of one.
  bool interleaves_windows = false;   // Seats a small window on every other GPU, to use more NICs.
  bool contiguous_per_document = false;
  bool gathers_visible_keys = false;  // All-gather hands each kernel only the keys that it sees.
  // Transfers start beside a running kernel, through stream priority or SMs left free.
  bool urgent_transfers = false;
  // Holds a forward kernel back so that a transfer posted just before it gets its SMs first.
  Seconds head_start{};
  int reserved_sms = 0;      // Kept from attention for transfers.
  bool native_cast = false;  // One kernel casts keys, unpacked and once for each node.
  bool kernel_sums = false;  // The attention kernel itself merges into the fp32 sums.

  Rotation rotation = Rotation::send_receive;
  bool rejoins_kv = false;       // A rotation by collectives concatenates K and V at every step.
  bool rebuilds_halves = false;  // Updates half of a sum by concatenating it with the other half.
  // An unfused merge holds the first of its temporaries, the widened part, until it ends.
  bool keeps_widened_part = false;
  bool head_major = false;          // Copies K and V into [batch][heads][rows][dim] to send them.
  bool zigzags_whole_pack = false;  // Rather than each document.
  bool keeps_gathered = false;      // The backward pass reuses the forward pass's gathered K and V.
  // One kernel call takes the gathered keys as they arrive, under a block mask rewritten to suit.
  bool masks_gathered_keys = false;
  bool scatters_in_fp32 = false;    // The reduce-scatter of dK and dV.
  bool blocking_exchanges = false;  // Ulysses waits for each all-to-all before it starts the next.
  SecondCopy second_copy = SecondCopy::none;
  bool gathers_positions = false;  // Ulysses all-gathers the position ids in each layer.
};

// Sets one habit.
using HabitChange = std::function<void(Habits&)>;

// From a line of a library's file, such as `compute_streams: 2`.
HabitChange read_habit(const Setting& setting);

}  // namespace ringcast
