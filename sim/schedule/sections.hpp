#pragma once

#include <coroutine>
#include <cstdint>
#include <utility>

namespace ringcast {

enum class Pause : std::uint8_t { section, phase };

// A coroutine that writes a program, and pauses after each section so that no one holds them all.
// `co_yield other_sections` runs another one to its end.
class [[nodiscard]] Sections {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct promise_type {  // NOLINT(readability-identifier-naming): the language fixes the name.
    Pause pause = Pause::section;
    Sections* inner = nullptr;

    Sections get_return_object() { return Sections(Handle::from_promise(*this)); }
    static std::suspend_always initial_suspend() { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { throw; }
    std::suspend_always yield_value(Pause reason) {
      pause = reason;
      return {};
    }
    std::suspend_always yield_value(Sections&& other) {
      inner = &other;  // A temporary of the suspended expression, so it lives until resumed.
      return {};
    }
  };

  Sections(Sections&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Sections(const Sections&) = delete;
  Sections& operator=(Sections&&) = delete;
  Sections& operator=(const Sections&) = delete;
  ~Sections() {
    if (handle_) handle_.destroy();
  }

  // Runs to the next pause. The end of the coroutine ends a phase.
  Pause resume() {
    promise_type& promise = handle_.promise();
    while (!handle_.done()) {
      if (promise.inner != nullptr) {
        const Pause pause = promise.inner->resume();
        if (!promise.inner->handle_.done()) return pause;
        promise.inner = nullptr;
      }
      handle_.resume();
      if (promise.inner == nullptr && !handle_.done()) return promise.pause;
    }
    return Pause::phase;
  }

 private:
  explicit Sections(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace ringcast
