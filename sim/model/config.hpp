// Reads the file as its family's class in transformers or diffusers does, with that class's fields,
// spellings and defaults.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sim/model/family.hpp"
#include "sim/support/settings.hpp"
#include "sim/workload/slice.hpp"

namespace ringcast {

class Config {
 public:
  static constexpr Index kWidest = 1 << 24;

  // Refuses an unknown family, and a field that the family lacks and that may change the layers.
  static Config parse(std::string_view text, std::string place);

  // Returns a copy in which `fields` override the file's and the family's values.
  [[nodiscard]] Config with(Json fields) const;

  // The file's value, or else the family's default. Null if that value is null, or the family has
  // no such field.
  [[nodiscard]] const Json* find(const std::string& name) const { return look_up(name).value; }
  [[nodiscard]] bool has(const std::string& name) const { return find(name) != nullptr; }

  [[nodiscard]] std::optional<Index> count(const std::string& name, Index least = 1,
                                           Index most = kWidest) const;
  [[nodiscard]] Index required(const std::string& name, Index most = kWidest) const;
  [[nodiscard]] std::optional<double> number(const std::string& name, double most) const;
  [[nodiscard]] bool flag(const std::string& name, bool if_absent = false) const;
  [[nodiscard]] std::string text(const std::string& name) const;  // Empty unless it is a string.

  // Whether the language model is one part of a larger one, as with a vision encoder.
  [[nodiscard]] bool is_nested() const { return file_->nested; }

  [[nodiscard]] InputError error(const std::string& name, std::string_view rule) const;
  // An error for a feature that is not modelled. It says which keys to use instead of `model`.
  [[nodiscard]] InputError refusal(const std::string& name, std::string_view why) const;

 private:
  struct File {
    std::string place;
    Family family;
    Json fields;  // An object's members are named "outer.inner".
    bool nested = false;
  };
  struct Found {
    std::string name;  // As the file spells it.
    const Json* value = nullptr;
  };

  explicit Config(File file) : file_(std::make_shared<const File>(std::move(file))) {}
  [[nodiscard]] Found look_up(const std::string& name) const;
  [[nodiscard]] Setting field(const std::string& name) const;
  void check_fields() const;

  std::shared_ptr<const File> file_;
  Json own_ = Json::object();
};

}  // namespace ringcast
