#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "sim/support/names.hpp"

namespace ringcast {

inline constexpr int kProfileFormat = 1;

// Where a number comes from, strongest first.
enum class Basis : std::uint8_t {
  measured,   // Fitted to timings taken on this kind of GPU, by us or by the user.
  published,  // Fitted to figures that other people published.
  assumed,    // Reasoned, or carried over from another GPU.
};
constexpr auto names_of(Basis /*tag*/) { return name_list("measured", "published", "assumed"); }

struct Parameter {
  double value = 0;
  Basis basis = Basis::assumed;
  std::string source;
};

// The cost models' numbers, by dotted name. A name ends in its unit where it has one.
class Profile {
 public:
  using Parameters = std::map<std::string, Parameter, std::less<>>;

  // A shipped profile over those it extends, down to "priors", which has every parameter.
  static const Profile& shipped(std::string_view name);
  // Only what the file holds, for laying over a shipped profile.
  static Profile read(const std::filesystem::path& path);
  static Profile parse(std::string_view text, const std::string& place);

  // A kernel or library without a number of its own takes the one under "kernel." or "library.".
  [[nodiscard]] const Parameter& at(std::string_view name) const;
  void set(const std::string& name, Parameter parameter);
  void overlay(const Profile& stronger);
  // For another GPU to start from: what was fitted to this one then counts as assumed.
  [[nodiscard]] Profile inherited() const;
  [[nodiscard]] const Parameters& parameters() const { return parameters_; }

  // The shipped profile that this one was fitted over; empty if it says none.
  [[nodiscard]] const std::string& extends() const { return extends_; }
  void extend(std::string_view name) { extends_ = name; }

  [[nodiscard]] std::string to_text() const;

 private:
  Parameters parameters_;
  std::string extends_;
};

}  // namespace ringcast
