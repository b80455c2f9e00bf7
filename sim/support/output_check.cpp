#include "sim/support/output_check.hpp"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "sim/support/csv.hpp"
#include "sim/support/file_set.hpp"
#include "sim/support/files.hpp"
#include "sim/support/json.hpp"
#include "sim/support/pasted.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

namespace fs = std::filesystem;

// The files of these keys name no others, and can be large.
constexpr auto kLeafKeys = name_list("documents", "model", "profile");

// The values in a file, whether it is YAML, a table or a schedule.
std::vector<Setting> values_in(const fs::path& path) {
  std::vector<Setting> values;
  const auto keep = [&](const Settings& settings) {
    for (const auto& [key, setting] : settings.all()) values.push_back(setting);
  };
  const auto attempt = [&](const auto& parse) {
    try {
      parse(read_text(path));
    } catch (const InputError&) {
      // It is of another kind, or the command will say what is wrong with it.
    }
  };
  attempt([&](const std::string& text) { keep(parse_yaml(text, path).settings); });
  attempt([&](const std::string& text) {
    constexpr auto kFileColumns =
        name_list("cluster", "documents", "implementation", "model", "profile");
    std::ranges::for_each(parse_csv(strip_pasting(text).text, path, kFileColumns), keep);
  });
  attempt([&](const std::string& text) {
    const Json json = parse_json(text, path.string());
    if (!json.contains("scenario")) return;
    for (const auto& [key, value] : json["scenario"].items()) {
      if (value.is_string()) {
        values.push_back({key, value.get<std::string>(), path.string(), path.parent_path()});
      }
    }
  });
  return values;
}

struct Input {
  fs::path path;
  Setting named_by;
};

std::vector<Input> find_inputs(std::vector<Setting> values) {
  std::vector<Input> inputs;
  std::set<fs::path> seen;
  // By file and folder, since a name in a linked file is relative to the link.
  std::set<std::pair<fs::path, fs::path>> opened;
  std::error_code ignored;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Setting value = values[i];
    fs::path path = value.path();
    if (value.text.empty() || !seen.insert(path).second) continue;
    if (value.key == "model" && fs::is_directory(path, ignored)) path /= "config.json";
    // A pipe can be read only once, and cannot be lost.
    if (!fs::is_regular_file(path, ignored)) continue;
    inputs.push_back({path, value});
    if (std::ranges::count(kLeafKeys, value.key) == 0 &&
        opened.emplace(target_of(path), target_of(path.parent_path() / ".")).second) {
      std::ranges::move(values_in(path), std::back_inserter(values));
    }
  }
  return inputs;
}

// The first file of a set stands for the rest, in whatever does not depend on its number.
fs::path folder_of(const Output& output) {
  return target_of(output.name.text + (output.is_suffix != nullptr ? ".0" : "")).parent_path();
}

bool is_in_set(const Output& set, const fs::path& file) {
  const std::string prefix = set.name.path().filename().string();
  const std::string name = file.filename().string();
  return name.starts_with(prefix) && set.is_suffix(name.substr(prefix.size())) &&
         file.parent_path() == folder_of(set);
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

// Whether `output` may write to `file`.
bool reaches(const Output& output, const std::vector<fs::path>& present, const fs::path& file) {
  const fs::path target = target_of(file);
  return (output.is_suffix != nullptr ? is_in_set(output, target)
                                      : target == target_of(output.name.path())) ||
         std::ranges::any_of(present, [&](const fs::path& own) { return is_same_file(own, file); });
}

}  // namespace

std::vector<fs::path> Output::present() const {
  std::error_code ignored;
  if (is_suffix == nullptr) {
    return fs::exists(name.path(), ignored) ? std::vector{name.path()} : std::vector<fs::path>{};
  }
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_of(*this), ignored)) {
    if (is_in_set(*this, entry.path()) && !entry.is_directory(ignored)) files.push_back(entry);
  }
  return files;
}

void check_outputs(const std::vector<Output>& outputs, const std::vector<Setting>& given) {
  std::error_code ignored;
  std::optional<std::vector<Input>> inputs;
  for (const Output& output : outputs) {
    const Setting& name = output.name;
    const bool is_one_file = output.is_suffix == nullptr;
    if (is_one_file && fs::is_other(name.path(), ignored)) continue;
    if (name.text.empty() || (is_one_file && fs::is_directory(name.path(), ignored)) ||
        !fs::is_directory(folder_of(output), ignored) ||
        access(folder_of(output).c_str(), W_OK) != 0) {
      throw name.error("must be a file in a folder that can be written to");
    }
    const std::vector<fs::path> present = output.present();
    for (const Output& other : outputs) {
      if (&other != &output && other.is_suffix == nullptr &&
          reaches(output, present, other.name.path())) {
        throw other.name.error(
            fmt::format("is also written by {}; give each output its own file", name.key));
      }
    }
    if (present.empty()) continue;
    if (!inputs) inputs = find_inputs(given);
    for (const auto& [path, named_by] : *inputs) {
      if (!reaches(output, present, path)) continue;
      throw name.error(fmt::format(
          "{} is one of the inputs ({}{}{}), and would be lost; name "
          "another file",
          path.string(), named_by.key, named_by.place.empty() ? "" : " in ", named_by.place));
    }
  }
}

}  // namespace ringcast
