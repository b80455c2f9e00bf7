// Reads measurements from a table of our own, or from the output of nccl-tests.
#pragma once

#include <filesystem>

#include "calibration/data/measurement.hpp"

namespace ringcast {

// Appends a measurement CSV, or nccl-tests output. `op` names the collective of a log that does
// not.
void read_measurements(const std::filesystem::path& path, std::optional<CollectiveKind> op,
                       Measurements& into);
void parse_measurements(std::string_view text, const std::filesystem::path& path,
                        std::optional<CollectiveKind> op, Measurements& into);

}  // namespace ringcast
