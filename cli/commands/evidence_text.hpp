// Formats a result's evidence and its 90% range for people.
#pragma once

#include "cli/table.hpp"
#include "sim/result/evidence.hpp"

namespace ringcast::cli {

// Returns rows of a basis and the costs that have it, the strongest basis first.
std::vector<Row> evidence_rows(const std::vector<Evidence>& evidence);

// Formats a range, such as "178 to 218 ms".
std::string range_text(Seconds low, Seconds high);

}  // namespace ringcast::cli
