// The keys and values that a user gives, from any source, each with its place for error messages.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/support/error.hpp"
#include "sim/support/names.hpp"

namespace ringcast {

// One value as the user wrote it, and where.
struct Setting {
  std::string key;
  std::string text;
  std::string place;             // "job.yaml:3"; empty on the command line.
  std::filesystem::path folder;  // A path in `text` is relative to this.

  [[nodiscard]] std::filesystem::path path() const { return folder / text; }

  // Replaces non-breaking and invisible spaces in the text, unless it names an existing file.
  void mend_spaces();

  // Makes an error such as "job.yaml:3: heads = 7: <rule>".
  [[nodiscard]] InputError error(std::string_view rule) const;

  // Runs a parser on the text, and puts the place in front of its error.
  template <class Parser>
  [[nodiscard]] auto parse(Parser parser) const {
    try {
      return parser(text);
    } catch (const InputError& rule) {
      throw error(rule.what());
    }
  }
};

// Flat keys and their unparsed values. YAML, CSV, command lines and Python arguments all become
// this.
class Settings {
 public:
  // Refuses a key that is already there.
  void add(Setting setting);
  // Replaces the key's value.
  void set(std::string_view key, std::string text, std::string place = {});
  void erase(std::string_view key);
  void overlay(const Settings& stronger);

  // Refuses any other key, naming the nearest known one.
  void allow_only(std::span<const std::string_view> known) const;

  [[nodiscard]] const Setting* find(std::string_view key) const;
  [[nodiscard]] bool has(std::string_view key) const { return find(key) != nullptr; }
  [[nodiscard]] const std::map<std::string, Setting, std::less<>>& all() const { return values_; }

  // An error about `key`, whose value is `fallback` if the user gave none.
  [[nodiscard]] InputError error(std::string_view key, std::string_view fallback,
                                 std::string_view rule) const;

  template <class Parser>
  [[nodiscard]] auto get(std::string_view key, Parser parser) const {
    const Setting* setting = find(key);
    return setting != nullptr ? std::optional(setting->parse(parser)) : std::nullopt;
  }
  template <class Enum>
  [[nodiscard]] std::optional<Enum> choice(std::string_view key) const {
    return get(key, parse_name<Enum>);
  }
  [[nodiscard]] std::optional<std::int64_t> count(std::string_view key, std::int64_t least,
                                                  std::int64_t most) const;
  [[nodiscard]] std::optional<double> number(std::string_view key, double least, double most) const;

 private:
  std::map<std::string, Setting, std::less<>> values_;
};

// A parsed YAML mapping. Scalars become settings, and so do lists of scalars, joined by spaces. A
// list of mappings becomes a table, with one Settings for each row.
struct YamlFile {
  Settings settings;
  std::map<std::string, std::vector<Settings>> tables;
};

YamlFile parse_yaml(const std::string& text, const std::filesystem::path& path);

// YAML of any shape, for other programs' files. The items of a list have no key.
struct YamlTree : Setting {
  std::vector<YamlTree> children;

  [[nodiscard]] const YamlTree* find(std::string_view name) const;
};

YamlTree parse_yaml_tree(const std::string& text, const std::filesystem::path& path);

}  // namespace ringcast
