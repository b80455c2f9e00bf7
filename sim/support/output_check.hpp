#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "sim/support/settings.hpp"

namespace ringcast {

// A file that a command is going to write, or a set of files.
struct Output {
  Setting name;
  // For a set, whether `name` with this suffix is one of its files.
  bool (*is_suffix)(std::string_view) = nullptr;

  // Those of a set's files that are there now.
  [[nodiscard]] std::vector<std::filesystem::path> present() const;
};

// Refuses an output that cannot be written, that shares a file with another, or that would replace
// an input. `given` is all else that the command was told. Any value there that names a file is an
// input, and so is each file that a scenario, cluster, schedule or table among them names.
void check_outputs(const std::vector<Output>& outputs, const std::vector<Setting>& given);

}  // namespace ringcast
