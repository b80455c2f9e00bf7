// Shows a long command's progress on standard error.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "sim/support/progress.hpp"

namespace ringcast::cli {

// Keeps one line updated with the elapsed time and the progress, from a second after construction
// until destruction. It draws only on a terminal, where the line can be erased again.
class ProgressLine {
 public:
  ProgressLine();

  // Callbacks that show "12 of 30 points" and "40% simulated". They are empty without a terminal.
  Progress counting(std::string units);
  Progress in_percent(std::string verb);

 private:
  Progress showing(std::function<std::string(std::size_t, std::size_t)> describe);
  void draw_until(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::string state_ = "working";
  std::jthread drawing_;  // Declared last, so that it stops before the other members are destroyed.
};

}  // namespace ringcast::cli
