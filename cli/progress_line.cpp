#include "cli/progress_line.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>

namespace ringcast::cli {

ProgressLine::ProgressLine() {
  if (isatty(STDERR_FILENO) == 0) return;
  drawing_ = std::jthread([this](const std::stop_token& stop) { draw_until(stop); });
}

Progress ProgressLine::counting(std::string units) {
  return showing([units = std::move(units)](std::size_t done, std::size_t all) {
    return fmt::format("{} of {} {}", done, all, units);
  });
}

Progress ProgressLine::in_percent(std::string verb) {
  return showing([verb = std::move(verb)](std::size_t done, std::size_t all) {
    return fmt::format("{}% {}", std::min<std::size_t>(100, 100 * done / all), verb);
  });
}

Progress ProgressLine::showing(std::function<std::string(std::size_t, std::size_t)> describe) {
  if (!drawing_.joinable()) return {};
  return [this, describe = std::move(describe)](std::size_t done, std::size_t all) {
    const std::scoped_lock lock(mutex_);
    state_ = describe(done, all);
  };
}

void ProgressLine::draw_until(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  constexpr const char* kClear = "\r\033[K";
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  bool drawn = false;
  while (!stopped_.wait_for(lock, stop, drawn ? 200ms : 1000ms,
                            [&] { return stop.stop_requested(); })) {
    fmt::print(stderr, "{}{}, {} s", kClear, state_,
               (std::chrono::steady_clock::now() - start) / 1s);
    drawn = true;
  }
  if (drawn) fmt::print(stderr, "{}", kClear);
}

}  // namespace ringcast::cli
