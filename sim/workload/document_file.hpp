// Reads document lengths as people write them down: packs, a data set's lengths, or a histogram.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sim/workload/histogram.hpp"

namespace ringcast {

// Lengths separated by commas, semicolons or spaces.
Lengths parse_lengths(std::string_view text);

struct NumberedPack {
  std::size_t line;
  Lengths lengths;
};

// Exactly one of the first three is set.
struct DocumentFile {
  std::optional<Histogram> histogram;
  Lengths data_set;  // One length a line, or a table's column of lengths.
  std::vector<NumberedPack> packs;
  std::vector<std::string> notes;
};

DocumentFile parse_document_file(std::string_view text, const std::string& place);

}  // namespace ringcast
