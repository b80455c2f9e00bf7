#include "sim/support/shipped.hpp"

#include "sim/support/text.hpp"

namespace ringcast {
namespace {

std::string_view stem(std::string_view path) {
  const std::size_t begin = path.rfind('/') + 1;
  return path.substr(begin, path.rfind('.') - begin);
}

bool is_in(std::string_view path, std::string_view folder) {
  return path.substr(0, path.rfind('/')).ends_with(folder);
}

}  // namespace

std::optional<std::string_view> find_shipped(std::string_view folder, std::string_view name) {
  const std::string wanted = canonical_name(name);
  for (const ShippedFile& file : shipped_files()) {
    if (is_in(file.path, folder) && canonical_name(stem(file.path)) == wanted) return file.text;
  }
  return std::nullopt;
}

std::vector<std::string_view> shipped_names(std::string_view folder) {
  std::vector<std::string_view> names;
  for (const ShippedFile& file : shipped_files()) {
    if (is_in(file.path, folder)) names.push_back(stem(file.path));
  }
  return names;
}

}  // namespace ringcast
