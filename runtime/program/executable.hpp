#pragma once

#include "runtime/launch/world.hpp"
#include "runtime/program/listing.hpp"

namespace ringcast::runtime {

// One instruction of a traced pass, from the start of the pass.
struct TraceEntry {
  std::string label;
  Ticket ticket;
  Seconds begin;
  Seconds end;
};

// A listing with its memory, kernels and communicators, ready to be issued any number of times.
class Executable {
 public:
  // Every rank of the rig calls this. Throws a Refusal on all if one cannot run its part.
  Executable(const Rig& rig, Listing listing);

  [[nodiscard]] const Rig& rig() const { return rig_; }
  [[nodiscard]] const Listing& listing() const { return listing_; }
  [[nodiscard]] std::byte* pointer(Address address) const { return addresses_(address); }
  [[nodiscard]] Bytes peak_memory(Pass pass) const;
  [[nodiscard]] Bytes reserved_memory() const { return reserved_; }

  void fill_with_noise();

  // Queues the pass. It starts and ends on stream 0, where all of its streams join.
  void issue(Pass pass);
  // Waits for all that is queued, with the watchdog told which transfer is awaited.
  void finish();
  void run(Pass pass);
  std::vector<TraceEntry> trace(Pass pass);

 private:
  struct Bound {
    std::vector<Launch> launches;
    std::unique_ptr<Event> done;  // Only for a transfer, or one that is waited for.
    std::string transfer;         // What to call it in a fault; empty for a kernel.
  };
  // Called before and after each instruction.
  using Marker = std::function<void(Stream)>;

  void allocate();
  void reset_memory();
  void bind();
  void connect();
  void issue(Pass pass, bool with_transfers, const Marker& mark);

  Rig rig_;
  Listing listing_;
  std::shared_ptr<std::byte> memory_;
  Bytes reserved_;
  Addresses addresses_;
  std::array<std::vector<Bound>, 2> bound_;
  std::array<std::set<Stream>, 2> side_streams_;
  std::unique_ptr<Event> joint_;
  Pass latest_ = Pass::forward;
};

}  // namespace ringcast::runtime
