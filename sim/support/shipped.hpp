#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

// Topologies, libraries, profiles and histograms compiled into the program.
namespace ringcast {

struct ShippedFile {
  std::string_view path;  // Relative to the repository's root.
  std::string_view text;
};

std::span<const ShippedFile> shipped_files();

// Files are named without their extension: ("topologies", "dgx-h100").
std::optional<std::string_view> find_shipped(std::string_view folder, std::string_view name);
std::vector<std::string_view> shipped_names(std::string_view folder);

}  // namespace ringcast
