// A library's versions are release numbers, such as 2.10, or other labels, such as a commit's hash.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ringcast {

// Which of the listed versions, oldest first, describes `wanted`: the one with its label, or else
// the last release that is not after it.
std::optional<std::size_t> find_version(std::span<const std::string> versions,
                                        std::string_view wanted);

// Whether both are release numbers, and `version` has the later major or minor one.
bool is_later_release(std::string_view version, std::string_view than);

}  // namespace ringcast
