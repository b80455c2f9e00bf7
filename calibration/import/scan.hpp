#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

// Picks values out of other programs' output. A word that is not a number gives nothing, rather
// than an error.
namespace ringcast {

using Words = std::span<const std::string_view>;

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline std::optional<double> as_number(std::string_view word) {
  double value = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  if (error != std::errc() || end != word.end() || !std::isfinite(value)) return std::nullopt;
  return value;
}

// From 0 to 2^48, so that sums and small products of them cannot overflow.
inline std::optional<std::int64_t> as_whole(std::string_view word) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  if (error != std::errc() || end != word.end() || value < 0 || value >> 48 != 0) {
    return std::nullopt;
  }
  return value;
}

inline bool has_word(Words words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// The word after `label`. Empty if the label is absent or last.
inline std::string_view word_after(Words words, std::string_view label) {
  const auto found = std::find(words.begin(), words.end(), label);
  return words.end() - found > 1 ? found[1] : std::string_view();
}

}  // namespace ringcast
