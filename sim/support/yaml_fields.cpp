#include "sim/support/yaml_fields.hpp"

#include <algorithm>
#include <cctype>

#include "sim/support/text.hpp"

namespace ringcast {
namespace {

Settings settings_in(const YamlTree& mapping) {
  if (!mapping.text.empty() || (!mapping.children.empty() && mapping.children[0].key.empty())) {
    throw InputError("{}: expected lines of `key: value`{}", mapping.place,
                     mapping.key.empty() ? "" : " under " + excerpt(mapping.key));
  }
  Settings settings;
  for (const Setting& entry : mapping.children) settings.add(entry);
  return settings;
}

}  // namespace

std::span<const YamlTree> entries_of(const YamlTree& mapping) {
  settings_in(mapping);
  return mapping.children;
}

Settings fields_of(const YamlTree& mapping, std::span<const std::string_view> known) {
  Settings settings = settings_in(mapping);
  settings.allow_only(known);
  return settings;
}

const YamlTree& required_field(const YamlTree& mapping, std::string_view key) {
  const YamlTree* field = mapping.find(key);
  if (field == nullptr || (field->text.empty() && field->children.empty())) {
    throw InputError("{}: {} is missing", mapping.place, key);
  }
  return *field;
}

std::vector<YamlTree> items_of(const YamlTree* list) {
  if (list == nullptr) return {};
  if (!list->text.empty() || (!list->children.empty() && !list->children[0].key.empty())) {
    return {*list};
  }
  std::vector<YamlTree> items = list->children;
  for (YamlTree& item : items) item.key = list->key;
  return items;
}

std::string text_of(const YamlTree& value) {
  const std::string_view text = trim(value.text);
  if (text.empty()) throw value.error("must be text; quote text that starts with { or [");
  // A control character could make a terminal hide part of a printed command.
  if (std::ranges::any_of(text,
                          [](unsigned char c) { return c != '\n' && std::iscntrl(c) != 0; })) {
    throw InputError("{}: {} has a control character", value.place, excerpt(value.key));
  }
  return std::string(text);
}

}  // namespace ringcast
