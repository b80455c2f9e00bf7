// The two kinds of failure: bad input, and a broken invariant.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace ringcast {

// Something the user can fix. The message names the place, the value and the rule.
class InputError : public std::runtime_error {
 public:
  template <class... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Runs `work`, and puts `place` in front of an InputError that does not name it already.
template <class Work>
auto at_place(const std::string& place, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(place)) throw;
    throw InputError("{}: {}", place, error.what());
  }
}

// Stays on in release builds: a stopped run is better than a wrong number.
inline void invariant(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

}  // namespace ringcast
