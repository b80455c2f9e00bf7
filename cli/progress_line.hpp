#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "sim/support/progress.hpp"

namespace ringcast::cli {

// While it lives, and from a second after its start, one line on standard error says how long the
// command has run and how far it is. Only on a terminal, where the line can be cleared again.
class ProgressLine {
 public:
  ProgressLine();

  // Each is empty without a terminal. "12 of 30 points", and "40% simulated".
  Progress counting(std::string units);
  Progress in_percent(std::string verb);

 private:
  Progress showing(std::function<std::string(std::size_t, std::size_t)> describe);
  void draw_until(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::string state_ = "working";
  std::jthread drawing_;  // Last, so that it stops before the rest is gone.
};

}  // namespace ringcast::cli
