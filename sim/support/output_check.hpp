// Checks a command's output paths before it starts its work.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "sim/support/settings.hpp"

namespace ringcast {

// A file that a command is going to write, or a set of files.
struct Output {
  Setting name;
  // For a set of files: whether `name` followed by this suffix belongs to the set.
  bool (*is_suffix)(std::string_view) = nullptr;

  // The files of the set that already exist.
  [[nodiscard]] std::vector<std::filesystem::path> present() const;
};

// Refuses an output that cannot be written, that is the same file as another output, or that would
// replace an input. `given` holds the command's other arguments. Any of them that names a file is
// an input, and so is each file that such a scenario, cluster, schedule or table names in turn.
void check_outputs(const std::vector<Output>& outputs, const std::vector<Setting>& given);

}  // namespace ringcast
