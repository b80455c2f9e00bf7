#include "sim/model/config.hpp"

#include <set>

#include "sim/support/text.hpp"

namespace ringcast {
namespace {

std::string value_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

InputError not_modelled(const Setting& field, std::string_view why) {
  return field.error(
      fmt::format("{}. In place of model, give one kind of attention layer by heads, kv_heads, "
                  "head_dim, layers, "
                  "mask and window, and the rest of the step by other_time and other_memory",
                  why));
}

// Returns the file's root object, and each nested object on the way to the language model.
std::vector<const Json*> nested_levels(const Json& root) {
  std::vector<const Json*> levels{&root};
  for (const char* name : {"thinker_config", "text_config", "llm_config", "language_config"}) {
    const auto inner = levels.back()->find(name);
    if (inner != levels.back()->end() && inner->is_object()) levels.push_back(&*inner);
  }
  return levels;
}

// The innermost level's name decides the family. A refused family at any level refuses the file.
Family choose_family(const std::vector<const Json*>& levels, const std::string& place) {
  std::optional<Setting> named;
  std::optional<Family> family;
  for (const Json* level : levels) {
    if (level->value("is_encoder_decoder", Json()) == true) {
      throw not_modelled({"is_encoder_decoder", "true", place},
                         "only one stack of layers is modelled");
    }
    // Wan's own files have both keys, and their model_type names the task rather than the family.
    const char* key = level->contains("_class_name") ? "_class_name" : "model_type";
    if (level->value(key, Json()).is_null()) continue;
    named = {key, value_text(level->at(key)), place};
    family = find_family(named->text);
    if (family && !family->refusal.empty()) throw not_modelled(*named, family->refusal);
  }
  if (!named) {
    throw not_modelled(
        {"model_type", "", place},
        "is missing, and the layers depend on it; add the family's name, such as llama");
  }
  if (family) return std::move(*family);
  throw not_modelled(*named,
                     fmt::format("is not a family that ringcast knows (the nearest name is {})",
                                 nearest_name(named->text, family_names())));
}

Json flat_fields(const std::vector<const Json*>& levels, const Family& family) {
  Json fields = Json::object();
  // These fields may be given at an outer level, and then apply to the language model.
  for (const Json* level : levels) {
    for (const char* name : {"dtype", "torch_dtype", "tie_word_embeddings"}) {
      if (!level->value(name, Json()).is_null()) fields[name] = level->at(name);
    }
  }
  const Json groups = family.fixed.value("field_groups", Json::array());
  for (const auto& [name, value] : levels.back()->items()) {
    if (value.is_object() && std::count(groups.begin(), groups.end(), name) > 0) {
      for (const auto& [inner, part] : value.items())
        fields[fmt::format("{}.{}", name, inner)] = part;
    } else if (!fields.contains(name)) {
      fields[name] = value;
    }
  }
  return fields;
}

bool is_switched_off(const Json& value) { return value.empty() || value == false || value == 0; }

}  // namespace

Config Config::parse(std::string_view text, std::string place) {
  const Json root = parse_python_json(text, place);
  if (!root.is_object()) throw InputError("{}: must be a JSON object of fields", place);
  const std::vector<const Json*> levels = nested_levels(root);
  Family family = choose_family(levels, place);
  Json fields = flat_fields(levels, family);
  Config config({std::move(place), std::move(family), std::move(fields), levels.size() > 1});
  config.check_fields();
  return config;
}

void Config::check_fields() const {
  const Family& family = file_->family;
  std::set<std::string> known(family.ignored.begin(), family.ignored.end());
  for (const auto& entry : family.fields.items()) {
    for (std::string& name : family.names_for(entry.key())) known.insert(std::move(name));
  }
  for (const auto& [name, value] : file_->fields.items()) {
    const auto fixed = family.fixed.find(name);
    if (value.is_null() || known.contains(name)) continue;
    if (fixed != family.fixed.end() && *fixed != value) {
      throw not_modelled({name, value_text(value), file_->place},
                         fmt::format("{} is modelled only with {}", family.name, fixed->dump()));
    }
    if (fixed == family.fixed.end() && !is_switched_off(value) && sounds_structural(name)) {
      throw not_modelled({name, value_text(value), file_->place},
                         fmt::format("is not a field of {} that ringcast knows, and may change the "
                                     "layers; delete it if it does not",
                                     family.name));
    }
  }
}

Config Config::with(Json fields) const {
  Config changed = *this;
  changed.own_ = std::move(fields);
  return changed;
}

Config::Found Config::look_up(const std::string& name) const {
  const Family& family = file_->family;
  const auto found = [](const std::string& spelling, const Json& value) {
    return Found{spelling, value.is_null() ? nullptr : &value};
  };
  if (own_.contains(name)) return found(name, own_.at(name));
  if (family.fixed.contains(name)) return found(name, family.fixed.at(name));
  if (!family.fields.contains(name)) return {name};
  std::optional<Found> given;
  for (const std::string& spelling : family.names_for(name)) {
    if (!file_->fields.contains(spelling)) continue;
    const Found next = found(spelling, file_->fields.at(spelling));
    if (!given || given->value == nullptr) {
      given = next;
    } else if (next.value != nullptr && next.value->is_number() && *next.value != *given->value) {
      throw Setting{spelling, value_text(*next.value), file_->place}.error(
          fmt::format("means the same as {}, which is {}; keep one of them", given->name,
                      excerpt(value_text(*given->value))));
    }
  }
  return given.value_or(found(name, family.fields.at(name)));
}

std::optional<Index> Config::count(const std::string& name, Index least, Index most) const {
  const auto [spelling, value] = look_up(name);
  if (value == nullptr) return std::nullopt;
  Settings parsed;
  parsed.set(spelling, value_text(*value), file_->place);
  return parsed.count(canonical_name(spelling), least, most);
}

Index Config::required(const std::string& name, Index most) const {
  if (const auto value = count(name, 1, most)) return *value;
  throw InputError("{}: {} is missing or null, and {} needs it; give its value", file_->place, name,
                   file_->family.name);
}

std::optional<double> Config::number(const std::string& name, double most) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || *value <= 0 || *value > most) {
    throw error(name, fmt::format("must be a number above 0, and at most {}", most));
  }
  return value->get<double>();
}

bool Config::flag(const std::string& name, bool if_absent) const {
  const Json* value = find(name);
  if (value != nullptr && !value->is_boolean()) throw error(name, "must be true or false");
  return value != nullptr ? value->get<bool>() : if_absent;
}

std::string Config::text(const std::string& name) const {
  const Json* value = find(name);
  return value != nullptr && value->is_string() ? canonical_name(trim(value->get<std::string>()))
                                                : "";
}

InputError Config::error(const std::string& name, std::string_view rule) const {
  return field(name).error(rule);
}

InputError Config::refusal(const std::string& name, std::string_view why) const {
  return not_modelled(field(name), why);
}

Setting Config::field(const std::string& name) const {
  const auto [spelling, value] = look_up(name);
  return {spelling, value != nullptr ? value_text(*value) : "", file_->place};
}

}  // namespace ringcast
