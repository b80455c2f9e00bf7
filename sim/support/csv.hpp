#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sim/support/settings.hpp"

namespace ringcast {

using Markers = std::span<const std::string_view>;

// A table's rows, each with its non-empty cells under their column's name. The header is the first
// line that has one of the `markers` as a cell, and it decides the separator: comma, semicolon or
// tab. Where that is not a comma, a decimal comma is read as a point.
std::vector<Settings> parse_csv(std::string_view text, const std::filesystem::path& path,
                                Markers markers);

// Whether parse_csv would find its header among the first lines.
inline constexpr std::size_t kMostTitleLines = 20;
bool has_csv_header(std::string_view text, Markers markers);

// One line, quoted where needed. A spreadsheet will not take any cell for a formula.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace ringcast
