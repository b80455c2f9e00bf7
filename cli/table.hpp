// Formats tables and percentages for the terminal.
#pragma once

#include <string>
#include <vector>

namespace ringcast::cli {

using Row = std::vector<std::string>;

// Lines up the cells in columns: the first `text_columns` to the left, the rest to the right.
std::string format_table(const std::vector<Row>& rows, std::size_t text_columns = 1);

std::string percent(double fraction, int decimals = 1);

}  // namespace ringcast::cli
