// Reads a histogram of document lengths from a file's text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sim/workload/histogram.hpp"

namespace ringcast {

// Nothing if the text is not a histogram in one of these forms:
//   {"[0,32)": 0.1}                       LongCA-bench's JSON
//   "[0, 10]",30254                       MagiAttention's CSV, or with its columns swapped
//   low,high,count  or  length,count      a table, in any order of columns
std::optional<Histogram> parse_histogram(std::string_view text, const std::string& place);

// The names that a table's column of lengths may have.
std::span<const std::string_view> length_columns();

}  // namespace ringcast
