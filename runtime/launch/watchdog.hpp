#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <thread>

#include "runtime/device/device.hpp"

namespace ringcast::runtime {

// Knows what this rank is doing. If that takes too long, or the launcher stops the job, it says so
// and ends the process. It has its own thread, since a hang can be inside any library call.
class Watchdog : public Pinned {
 public:
  // With `reports_stop`, it also handles the SIGTERM that a launcher sends when a rank has died.
  Watchdog(int rank, Seconds timeout, bool reports_stop);

  // Starts the clock again. Work that is slow by nature gets ten time-outs.
  void note(std::string_view activity, bool slow = false);

  // Ends the process without unwinding, as freeing memory could wait for a transfer that hangs.
  [[noreturn]] void fail(std::string_view cause);

 private:
  using Clock = std::chrono::steady_clock;
  void watch(const std::stop_token& stop);

  int rank_;
  Seconds timeout_;
  std::mutex mutex_;
  std::string activity_ = "start-up";
  Seconds allowed_;
  Clock::time_point since_ = Clock::now();
  std::jthread thread_;
};

// Spins at first, which keeps timings tight, and then sleeps, since ranks may share a core.
template <class Done>
void poll_until(Done done) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!done()) {
    if (std::chrono::steady_clock::now() - start > 300us) std::this_thread::sleep_for(200us);
  }
}

}  // namespace ringcast::runtime
