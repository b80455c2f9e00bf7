#pragma once

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <stdexcept>
#include <string>

#include "runtime/device/primitive.hpp"
#include "sim/schedule/declarations.hpp"

namespace ringcast::runtime {

// A case that this device cannot run. A sweep records it and goes on.
class Refusal : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t { out_of_memory, unsupported };

  Refusal(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};
constexpr auto names_of(Refusal::Kind /*tag*/) { return name_list("out_of_memory", "unsupported"); }

struct Hardware {
  std::string name;
  bool is_gpu = false;
  bool shared = false;  // Several ranks take turns on it.
  int sms = 0;
  Bytes memory;
  std::vector<std::pair<std::string, std::string>> versions;
};

class Pinned {
 public:
  Pinned() = default;
  Pinned(const Pinned&) = delete;
  Pinned(Pinned&&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  Pinned& operator=(Pinned&&) = delete;
  virtual ~Pinned() = default;
};

// As a CUDA event: each call refers to the latest recording.
class Event : public Pinned {
 public:
  virtual void record(Stream stream) = 0;
  virtual void hold(Stream stream) = 0;
  // Polling this is what moves a device without threads of its own.
  virtual bool reached() = 0;
  // Both must be timed, and reached.
  [[nodiscard]] virtual Seconds since(const Event& earlier) const = 0;
};

using Launch = std::function<void(Stream)>;

// The members that this rank sends to and receives from on a channel.
struct Peers {
  std::set<int> sends;
  std::set<int> receives;
};

// One rank's processor: memory, streams, and the primitives.
class Device : public Pinned {
 public:
  [[nodiscard]] virtual const Hardware& hardware() const = 0;

  virtual std::shared_ptr<std::byte> allocate(Bytes size) = 0;
  // These three act at once, on an idle device.
  virtual void write(std::byte* to, std::span<const std::byte> from) = 0;
  virtual void read(std::span<std::byte> to, const std::byte* from) = 0;
  virtual void poison(std::byte* memory, Bytes size) = 0;  // With NaNs of every type.

  // Gives the streams these priorities from now on. The device must be idle.
  virtual void use_streams(std::span<const StreamSpec> streams) = 0;
  // Compiles kernels ahead of their use, several at a time.
  virtual void prepare(std::span<const FusedAttention* const> calls) = 0;
  virtual Bytes workspace(const FusedAttention& call) = 0;
  // Every member calls this, and all take their channels in the same order.
  virtual void connect(Channel channel, const Peers& peers) = 0;

  // The addresses must outlive the launch.
  virtual Launch bind(const Primitive& primitive, const Addresses& at) = 0;
  virtual std::unique_ptr<Event> event(bool timed) = 0;
};

}  // namespace ringcast::runtime
