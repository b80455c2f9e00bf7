#include "runtime/launch/watchdog.hpp"

#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <cstdio>

namespace ringcast::runtime {
namespace {

constexpr int kSlowTimeouts = 10;

std::atomic<bool> stop_requested = false;

}  // namespace

Watchdog::Watchdog(int rank, Seconds timeout, bool reports_stop)
    : rank_(rank),
      timeout_(timeout),
      allowed_(timeout * kSlowTimeouts),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {
  if (reports_stop) std::signal(SIGTERM, [](int /*signal*/) { stop_requested = true; });
}

void Watchdog::note(std::string_view activity, bool slow) {
  const std::lock_guard lock(mutex_);
  activity_ = activity;
  allowed_ = timeout_ * (slow ? kSlowTimeouts : 1);
  since_ = Clock::now();
}

void Watchdog::fail(std::string_view cause) {
  const std::lock_guard lock(mutex_);
  fmt::print(stderr, "ringcast-run: rank {}, in {}: {}\n", rank_, activity_, cause);
  std::_Exit(1);
}

void Watchdog::watch(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (stop_requested) fail("stopped by the launcher");
    std::unique_lock lock(mutex_);
    const Seconds allowed = allowed_;
    if (Clock::now() - since_ < allowed) continue;
    lock.unlock();
    fail(fmt::format("no progress for {}; if nothing hangs, raise --timeout", describe(allowed)));
  }
}

}  // namespace ringcast::runtime
