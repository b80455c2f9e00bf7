// Turns nccl-tests output into measurements of collectives.
#pragma once

#include "calibration/data/measurement.hpp"
#include "sim/support/pasted.hpp"

namespace ringcast {

// Whether the text is nccl-tests output, as a table or as JSON, rather than a measurement CSV.
bool is_nccl_log(std::string_view text);

// Appends the log's rows to `into.collectives`, and what it left out to `into.notes`.
void parse_nccl_log(const Pasted& log, const std::filesystem::path& path,
                    std::optional<CollectiveKind> op, Measurements& into);

}  // namespace ringcast
