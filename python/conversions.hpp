// Python values to the text that every front end parses, and JSON results back.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "sim/scenario/scenario.hpp"
#include "sim/support/json.hpp"

namespace ringcast::python {

namespace nb = nanobind;

inline bool is_list(nb::handle value) {
  return !nb::isinstance<nb::str>(value) && nb::isinstance<nb::iterable>(value);
}

// A list becomes "a b c", and a dict "key:value key:value".
inline std::string text_of(nb::handle value) {
  if (!is_list(value)) return nb::cast<std::string>(nb::str(value));
  std::string text;
  for (const nb::handle item : value) {
    text += nb::cast<std::string>(nb::str(item));
    if (nb::isinstance<nb::dict>(value)) text += ":" + text_of(value[item]);
    text += " ";
  }
  return text;
}

inline std::vector<std::string> texts_of(nb::handle values) {
  if (!is_list(values)) return {text_of(values)};
  std::vector<std::string> texts;
  for (const nb::handle item : values) texts.push_back(text_of(item));
  return texts;
}

inline std::vector<std::filesystem::path> paths_of(nb::handle files) {
  const std::vector<std::string> names = texts_of(files);
  return {names.begin(), names.end()};
}

// The keys over the file's. None takes a key away.
inline Settings settings_from(const std::optional<std::filesystem::path>& scenario,
                              const nb::kwargs& keys) {
  Settings settings = scenario ? read_scenario(*scenario) : Settings{};
  Settings given;
  for (const auto& [key, value] : keys) {
    if (value.is_none()) {
      settings.erase(text_of(key));
    } else {
      given.add({text_of(key), text_of(value)});
    }
  }
  settings.overlay(given);
  return settings;
}

// Does the work with the GIL released.
template <class Work>
nb::object result_of(Work work) {
  std::string text;
  {
    const nb::gil_scoped_release released;
    text = json_text(work());
  }
  return nb::module_::import_("json").attr("loads")(text);
}

}  // namespace ringcast::python
