// Reads and writes CSV, in the dialects that spreadsheets produce.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sim/support/settings.hpp"

namespace ringcast {

using Markers = std::span<const std::string_view>;

// Returns a table's rows, each with its non-empty cells under their column's name. The header is
// the first line that has one of the `markers` as a cell. It decides the separator: comma,
// semicolon or tab. If the separator is not a comma, a decimal comma is read as a point.
std::vector<Settings> parse_csv(std::string_view text, const std::filesystem::path& path,
                                Markers markers);

// Whether a word is what pandas or a spreadsheet writes in place of a number, such as #DIV/0!.
bool is_missing_value(std::string_view word);

// Whether parse_csv would find its header among the first lines.
inline constexpr std::size_t kMostTitleLines = 20;
bool has_csv_header(std::string_view text, Markers markers);

// Writes one line, quoted where needed. Cells are escaped so that no spreadsheet runs them as
// formulas.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace ringcast
