// The values that a sweep gives one key.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringcast {

inline constexpr std::size_t kMostSweepPoints = 20000;

struct Axis {
  std::string key;
  std::vector<std::string> values;
};

// Parses text such as "gpus=8,16,32". Each item may be a range: "8..64" doubles, "8..64:x4"
// multiplies, and "8..64:+8" adds.
Axis parse_axis(std::string_view text);
Axis make_axis(std::string_view key, const std::vector<std::string>& items);

// Converts one key's values between text and numbers. It writes in the unit of the example value.
class Scale {
 public:
  // Refuses a key whose values are not amounts.
  Scale(std::string_view key, std::string_view example);

  [[nodiscard]] double read(std::string_view text) const;
  [[nodiscard]] std::string write(double amount, int digits = 10) const;
  [[nodiscard]] bool is_whole() const { return whole_; }

 private:
  double (*read_)(std::string_view) = nullptr;
  std::string unit_;
  bool whole_ = false;
};

}  // namespace ringcast
