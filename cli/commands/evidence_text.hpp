#pragma once

#include "cli/table.hpp"
#include "sim/result/evidence.hpp"

namespace ringcast::cli {

// What a result rests on, as rows of a label and a text, strongest first.
std::vector<Row> evidence_rows(const std::vector<Evidence>& evidence);

// "178 to 218 ms".
std::string range_text(Seconds low, Seconds high);

}  // namespace ringcast::cli
