#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>

namespace ringcast {

// The key that an unknown column was probably meant to be; empty if it looks like the user's own,
// such as one of remarks. A key that the table has among its `columns` is not suspected.
std::string_view key_meant_by(std::string_view column, std::span<const std::string_view> keys,
                              const std::set<std::string, std::less<>>& columns);

}  // namespace ringcast
