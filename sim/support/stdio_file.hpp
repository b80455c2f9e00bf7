// An owning handle for a C file. Unlike iostreams, C's calls say why they failed.
#pragma once

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string>
#include <system_error>

namespace ringcast {

struct StdioCloser {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using StdioFile = std::unique_ptr<std::FILE, StdioCloser>;

inline std::string last_error() { return std::generic_category().message(errno); }

}  // namespace ringcast
