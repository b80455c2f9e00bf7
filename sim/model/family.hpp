// The table of model families, sim/model/families.jsonc.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "sim/support/json.hpp"

namespace ringcast {

// One entry of the table, with all that it inherits. The comment at the top of the table explains
// each member.
struct Family {
  std::string name;
  std::string refusal;
  Json fields = Json::object();
  Json fixed = Json::object();
  Json spellings = Json::object();
  std::vector<std::string> ignored;

  // The names under which a file may give a field, its usual one first.
  [[nodiscard]] std::vector<std::string> names_for(const std::string& field) const;
};

// Looks a family up by a config's `model_type` or `_class_name`.
std::optional<Family> find_family(std::string_view name);
std::vector<std::string_view> family_names();

// Whether a field's name suggests that it changes the layers or their attention.
bool sounds_structural(std::string_view field);

}  // namespace ringcast
