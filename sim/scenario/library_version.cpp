#include "sim/scenario/library_version.hpp"

#include <array>
#include <charconv>

#include "sim/support/text.hpp"

namespace ringcast {
namespace {

using ReleaseNumber = std::array<int, 3>;

// From "2.10", "v2.10.1" or, as pip prints it, "2.10.0+769ed77".
std::optional<ReleaseNumber> release_number(std::string_view text) {
  if (text.starts_with('v')) text.remove_prefix(1);
  const auto parts = split(text.substr(0, text.find('+')), ".");
  ReleaseNumber number{};
  if (parts.size() < 2) return std::nullopt;
  for (std::size_t i = 0; i < std::min(parts.size(), number.size()); ++i) {
    const char* end = parts[i].data() + parts[i].size();
    const auto [stop, error] = std::from_chars(parts[i].data(), end, number.at(i));
    if (error != std::errc{} || stop != end) return std::nullopt;
  }
  return number;
}

}  // namespace

std::optional<std::size_t> find_version(std::span<const std::string> versions,
                                        std::string_view wanted) {
  const auto number = release_number(wanted);
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < versions.size(); ++i) {
    if (versions[i] == wanted) return i;
    const auto listed = release_number(versions[i]);
    if (number && listed && *listed <= *number) found = i;
  }
  return found;
}

bool is_later_release(std::string_view version, std::string_view than) {
  const auto a = release_number(version);
  const auto b = release_number(than);
  return a && b && std::pair((*a)[0], (*a)[1]) > std::pair((*b)[0], (*b)[1]);
}

}  // namespace ringcast
