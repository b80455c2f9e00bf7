// Python values to the text that every front end parses, and JSON results back.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "cli/save_files.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/support/json.hpp"
#include "sim/support/output_check.hpp"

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

// The file that a call writes, if it was asked for one.
class OutputFile {
 public:
  // Refuses a file that is among the inputs: the keys' files, or those of the `others`.
  OutputFile(const std::string& key, const std::optional<std::filesystem::path>& path,
             const Settings& keys, std::vector<Setting> others)
      : path_(path) {
    if (!path) return;
    for (const auto& [name, setting] : keys.all()) others.push_back(setting);
    check_outputs({{{key, path->string()}}}, others);
  }

  [[nodiscard]] bool is_wanted() const { return path_.has_value(); }
  void set(std::string content) { content_ = std::move(content); }

  // Needs the GIL, which keeps two threads from deferring signals at once.
  void save() const {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (path_) cli::save_file(*path_, content_);
  }

 private:
  std::optional<std::filesystem::path> path_;
  std::string content_;
};

// Does the work with the GIL released, and then writes its file.
template <class Work>
nb::object result_of(const OutputFile& file, Work work) {
  std::string text;
  {
    const nb::gil_scoped_release released;
    text = json_text(work());
  }
  file.save();
  return nb::module_::import_("json").attr("loads")(text);
}

}  // namespace ringcast::python
