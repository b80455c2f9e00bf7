#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

// An enum gets its user-facing names from a function `names_of(Enum)` declared beside it.
namespace ringcast {

// The position of `text` among `names`; otherwise an InputError with the nearest one.
std::size_t index_of_name(std::string_view text, std::span<const std::string_view> names);

// From "true" or "false".
bool parse_flag(std::string_view text);

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

template <class Enum>
Enum parse_name(std::string_view text) {
  return static_cast<Enum>(index_of_name(text, names_of(Enum{})));
}

template <class Enum>
std::vector<Enum> all_of() {
  std::vector<Enum> values;
  for (std::size_t i = 0; i < names_of(Enum{}).size(); ++i) values.push_back(static_cast<Enum>(i));
  return values;
}

template <class... Text>
constexpr std::array<std::string_view, sizeof...(Text)> name_list(const Text&... names) {
  return {names...};
}

}  // namespace ringcast
