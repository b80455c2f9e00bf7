#include "sim/support/settings.hpp"

#include <algorithm>

#include "sim/support/text.hpp"
#include "sim/support/units.hpp"

namespace ringcast {
namespace {

template <class Number>
Number within(Number value, Number least, Number most) {
  if (value < least || value > most) {
    throw InputError("must be from {} to {}; the nearest is {}", least, most,
                     std::clamp(value, least, most));
  }
  return value;
}

}  // namespace

InputError Setting::error(std::string_view rule) const {
  return InputError("{}{}{} = {}: {}", place, place.empty() ? "" : ": ", excerpt(key),
                    text.empty() ? "(empty)" : excerpt(text), rule);
}

void Setting::mend_spaces() {
  std::string plain = with_plain_spaces(text);
  std::error_code ignored;
  if (plain != text && !std::filesystem::exists(path(), ignored)) text = std::move(plain);
}

void Settings::add(Setting setting) {
  setting.key = canonical_name(with_plain_spaces(setting.key));
  setting.mend_spaces();
  setting.text = std::string(trim(setting.text));
  const auto [first, is_new] = values_.try_emplace(setting.key, setting);
  if (!is_new) {
    throw setting.error(fmt::format("this key is already set to {}; give each key once",
                                    excerpt(first->second.text)));
  }
}

void Settings::set(std::string_view key, std::string text, std::string place) {
  erase(key);
  add({std::string(key), std::move(text), std::move(place), {}});
}

void Settings::erase(std::string_view key) { values_.erase(canonical_name(key)); }

void Settings::overlay(const Settings& stronger) {
  for (const auto& [key, setting] : stronger.values_) values_.insert_or_assign(key, setting);
}

void Settings::allow_only(std::span<const std::string_view> known) const {
  for (const auto& [key, setting] : values_) {
    if (std::find(known.begin(), known.end(), key) == known.end()) {
      throw setting.error(fmt::format("unknown key; the nearest is {}", nearest_name(key, known)));
    }
  }
}

const Setting* Settings::find(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

InputError Settings::error(std::string_view key, std::string_view fallback,
                           std::string_view rule) const {
  if (const Setting* setting = find(key)) return setting->error(rule);
  return InputError("{} = {} (the default): {}", key, fallback, rule);
}

std::optional<std::int64_t> Settings::count(std::string_view key, std::int64_t least,
                                            std::int64_t most) const {
  return get(key, [&](std::string_view text) { return within(parse_count(text), least, most); });
}

std::optional<double> Settings::number(std::string_view key, double least, double most) const {
  return get(key, [&](std::string_view text) { return within(parse_number(text), least, most); });
}

}  // namespace ringcast
