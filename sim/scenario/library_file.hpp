// Reads a library's file, whose format is described in docs/libraries.md.
#pragma once

#include <functional>

#include "sim/strategy/library.hpp"
#include "sim/support/settings.hpp"

namespace ringcast {

inline constexpr int kLibraryFormat = 1;

// Another name for a shipped library, such as that of a framework that calls it.
struct LibraryAlias {
  std::string name;
  std::vector<Strategy> strategies;  // If libraries share the name: those that lead to this one.
  std::string note;
  std::string_view library;
};

std::vector<LibraryAlias> read_aliases(const YamlTree& file);

// Loads the library that a file names as its base. A null version is the newest.
using BaseLoader = std::function<Library(const Setting& base, const Setting* version)>;

// The library at one version, without its two names. The entries for other versions are checked
// too.
Library read_library(const YamlTree& file, const Setting* version, const BaseLoader& load_base);

}  // namespace ringcast
