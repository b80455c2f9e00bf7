#include "sim/costs/profile.hpp"

#include <mutex>
#include <nlohmann/json.hpp>

#include "sim/strategy/implementation.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/json.hpp"
#include "sim/support/shipped.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr std::string_view kRoot = "priors";

template <class Enum>
bool is_name(std::string_view text) {
  const auto names = names_of(Enum{});
  return std::find(names.begin(), names.end(), text) != names.end();
}

// "fa3.forward.tail" is an instance of "kernel.forward.tail".
std::string general_name(std::string_view name) {
  const std::string_view owner = name.substr(0, name.find('.'));
  const std::string rest(name.substr(owner.size()));
  if (is_name<Kernel>(owner)) return "kernel" + rest;
  return is_name<Implementation>(owner) ? "library" + rest : std::string(name);
}

Parameter read_parameter(const Json& entry) {
  if (!entry.is_object() || !entry.contains("value") || !entry["value"].is_number()) {
    throw InputError(R"(must be such as {{"value": 0.5, "basis": "measured"}})");
  }
  Parameter parameter;
  for (const auto& field : entry.items()) {
    const std::size_t index = index_of_name(field.key(), name_list("value", "basis", "source"));
    if (index > 0 && !field.value().is_string()) throw InputError("{} must be text", field.key());
    if (index == 0) parameter.value = field.value().get<double>();
    if (index == 1) parameter.basis = parse_name<Basis>(field.value().get<std::string>());
    if (index == 2) parameter.source = field.value().get<std::string>();
  }
  return parameter;
}

// A value far from the built-in one is a slip of unit, and would give a confident wrong number.
void check_parameter(const std::string& name, double value, const Profile& root) {
  const auto known = root.parameters().find(general_name(name));
  if (known == root.parameters().end()) {
    std::vector<std::string_view> names;
    for (const auto& entry : root.parameters()) names.push_back(entry.first);
    throw InputError("unknown parameter; the nearest is {}",
                     nearest_name(general_name(name), names));
  }
  const bool is_rate = name.ends_with("efficiency") || name.ends_with("_GBps");
  const double least = is_rate ? known->second.value * 1e-3 : 0;
  const double most = std::max(known->second.value, 1.0) * 1e3;
  if (value < least || value > most) {
    throw InputError("the value {} must be from {} to {}", value, least, most);
  }
}

}  // namespace

const Profile& Profile::shipped(std::string_view name) {
  // A cache of constant data: every caller would otherwise parse the same text again.
  static std::recursive_mutex mutex;
  static std::map<std::string, Profile, std::less<>> cache;
  const std::lock_guard lock(mutex);
  if (const auto found = cache.find(name); found != cache.end()) return found->second;

  const auto text = find_shipped("profiles", name);
  invariant(text.has_value(), "a cluster names a shipped profile");
  const Profile own = parse(*text, std::string(name));
  Profile whole = name == kRoot ? Profile{} : shipped(own.extends_).inherited();
  whole.overlay(own);
  whole.extend(name);
  return cache[std::string(name)] = std::move(whole);
}

Profile Profile::inherited() const {
  Profile heir = *this;
  for (auto& [name, parameter] : heir.parameters_) {
    const bool of_any_gpu =
        general_name(name).starts_with("library.") || name.starts_with("error.");
    if (of_any_gpu || parameter.basis == Basis::assumed) continue;
    parameter = {parameter.value, Basis::assumed, "carried over from " + extends_};
  }
  return heir;
}

Profile Profile::read(const std::filesystem::path& path) {
  Profile profile = parse(read_text(path), path.string());
  for (const auto& [name, parameter] : profile.parameters_) {
    try {
      check_parameter(name, parameter.value, shipped(kRoot));
    } catch (const InputError& rule) {
      throw InputError("{}: {}: {}", path.string(), excerpt(name), rule.what());
    }
  }
  return profile;
}

Profile Profile::parse(std::string_view text, const std::string& place) {
  const Json json = parse_json(text, place);
  if (!json.is_object() || !json.contains("format") || !json["format"].is_number_integer()) {
    throw InputError("{}: is not a profile: it has no format number", place);
  }
  check_format(place, json["format"].get<std::int64_t>(), kProfileFormat);
  Profile profile;
  std::string key;
  try {
    for (const auto& field : json.items()) {
      key = field.key();
      const std::size_t index = index_of_name(key, name_list("format", "extends", "parameters"));
      if (index == 1 && !field.value().is_string()) throw InputError("must be a profile's name");
      if (index == 1) profile.extends_ = field.value().get<std::string>();
      if (index != 2) continue;
      if (!field.value().is_object()) throw InputError("must be an object");
      for (const auto& entry : field.value().items()) {
        key = entry.key();
        profile.parameters_[key] = read_parameter(entry.value());
      }
    }
  } catch (const InputError& rule) {
    throw InputError("{}: {}: {}", place, excerpt(key), rule.what());
  }
  return profile;
}

const Parameter& Profile::at(std::string_view name) const {
  auto found = parameters_.find(name);
  if (found == parameters_.end()) found = parameters_.find(general_name(name));
  invariant(found != parameters_.end(), "the priors have every parameter");
  return found->second;
}

void Profile::set(const std::string& name, Parameter parameter) {
  parameters_[name] = std::move(parameter);
}

void Profile::overlay(const Profile& stronger) {
  for (const auto& [name, parameter] : stronger.parameters_) parameters_[name] = parameter;
}

// One parameter a line, so that a refit shows as a readable diff.
std::string Profile::to_text() const {
  const auto quoted = [](const std::string& text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::string lines;
  for (const auto& [name, parameter] : parameters_) {
    lines += fmt::format(R"({}    {}: {{"value": {:.5g}, "basis": "{}", "source": {}}})",
                         lines.empty() ? "" : ",\n", quoted(name), parameter.value,
                         name_of(parameter.basis), quoted(parameter.source));
  }
  return fmt::format(
      "{{\n  \"format\": {},\n  \"extends\": {},\n  \"parameters\": {{\n{}\n  }}\n}}\n",
      kProfileFormat, quoted(extends_), lines);
}

}  // namespace ringcast
