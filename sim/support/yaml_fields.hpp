// Reads a YamlTree of a known shape strictly, so that a slip in a file is an error with its line.
#pragma once

#include <span>
#include <vector>

#include "sim/support/settings.hpp"

namespace ringcast {

// The entries of a mapping. Refuses a value, a list, and a key that is given twice.
std::span<const YamlTree> entries_of(const YamlTree& mapping);
// The same, as settings. Refuses any key that is not `known`.
Settings fields_of(const YamlTree& mapping, std::span<const std::string_view> known);
// Refuses a mapping without that key.
const YamlTree& required_field(const YamlTree& mapping, std::string_view key);

// The items of a list, each with the list's key. One value or one mapping is a list of one, and a
// null pointer an empty list.
std::vector<YamlTree> items_of(const YamlTree* list);

// One value, which must be printable.
std::string text_of(const YamlTree& value);

template <class Enum>
std::vector<Enum> names_in(const YamlTree* list) {
  std::vector<Enum> values;
  for (const YamlTree& item : items_of(list)) values.push_back(item.parse(parse_name<Enum>));
  return values;
}

}  // namespace ringcast
