#pragma once

#include <coroutine>
#include <cstdint>
#include <utility>

namespace ringcast {

enum class Pause : std::uint8_t { step, pass };

// A coroutine that writes a program, and pauses after each step so that no one holds them all.
// `co_yield other_steps` runs another one to its end.
class [[nodiscard]] Steps {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct promise_type {  // NOLINT(readability-identifier-naming): the language fixes the name.
    Pause pause = Pause::step;
    Steps* inner = nullptr;

    Steps get_return_object() { return Steps(Handle::from_promise(*this)); }
    static std::suspend_always initial_suspend() { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { throw; }
    std::suspend_always yield_value(Pause reason) {
      pause = reason;
      return {};
    }
    std::suspend_always yield_value(Steps&& other) {
      inner = &other;  // A temporary of the suspended expression, so it lives until resumed.
      return {};
    }
  };

  Steps(Steps&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Steps(const Steps&) = delete;
  Steps& operator=(Steps&&) = delete;
  Steps& operator=(const Steps&) = delete;
  ~Steps() {
    if (handle_) handle_.destroy();
  }

  // Runs to the next pause. The end of the coroutine ends a pass.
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
    return Pause::pass;
  }

 private:
  explicit Steps(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace ringcast
