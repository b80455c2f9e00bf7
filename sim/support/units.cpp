#include "sim/support/units.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include "sim/support/error.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr double kLargestExactCount = 0x1p53;

struct Measure {
  double number = 0;
  std::string_view unit;
};

Measure split_measure(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  Measure measure;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), measure.number);
  if (error != std::errc{} || !std::isfinite(measure.number)) {
    throw InputError("must be a finite number");
  }
  if (measure.number < 0) throw InputError("must not be negative");
  measure.unit = trim(std::string_view(rest, text.end()));
  if (measure.unit.starts_with(',')) {
    throw InputError("a comma in a number is ambiguous; write 1.5 or 1500");
  }
  return measure;
}

struct Unit {
  std::string_view name;
  double scale;
};

std::optional<double> scale_of(std::string_view unit, std::span<const Unit> units) {
  const std::string lower = lower_case(unit);
  for (const Unit& known : units) {
    if (known.name == lower) return known.scale;
  }
  return std::nullopt;
}

constexpr std::array<Unit, 10> kPrefixes{{{"", 1},
                                          {"k", 1e3},
                                          {"m", 1e6},
                                          {"g", 1e9},
                                          {"t", 1e12},
                                          {"p", 1e15},
                                          {"ki", 0x1p10},
                                          {"mi", 0x1p20},
                                          {"gi", 0x1p30},
                                          {"ti", 0x1p40}}};
constexpr std::array<Unit, 5> kBinarySuffixes{
    {{"", 1}, {"k", 0x1p10}, {"m", 0x1p20}, {"g", 0x1p30}, {"t", 0x1p40}}};

// The scale of `unit` if it is a prefix followed by `base`.
std::optional<double> prefixed(std::string_view unit, std::string_view base) {
  if (!unit.ends_with(base)) return std::nullopt;
  return scale_of(unit.substr(0, unit.size() - base.size()), kPrefixes);
}

std::int64_t whole(double number) {
  if (number > kLargestExactCount) throw InputError("is too large");
  if (number != std::floor(number)) {
    throw InputError("must be a whole number; the nearest is {}", std::llround(number));
  }
  return static_cast<std::int64_t>(number);
}

}  // namespace

double parse_number(std::string_view text) {
  const Measure measure = split_measure(text);
  if (!measure.unit.empty()) throw InputError("must be a plain number");
  return measure.number;
}

std::int64_t parse_count(std::string_view text) {
  const Measure measure = split_measure(text);
  const auto scale = scale_of(measure.unit, kBinarySuffixes);
  if (!scale) throw InputError("must be a whole number, such as 8192 or 8K");
  if (trim(text).ends_with(".000"))
    throw InputError("the point could mark thousands; write 128 or 128000");
  return whole(measure.number * *scale);
}

Bytes parse_bytes(std::string_view text) {
  const Measure measure = split_measure(text);
  auto scale = scale_of(measure.unit, kBinarySuffixes);
  if (!scale) scale = prefixed(measure.unit, "B");
  if (!scale) throw InputError("needs a unit of bytes, such as {0}MiB or {0}GB", measure.number);
  return {whole(std::round(measure.number * *scale))};
}

Bandwidth parse_bandwidth(std::string_view text) {
  const auto [number, unit] = split_measure(text);
  // Only letter case tells Gb from GB, so a unit that is all in lower case is ambiguous.
  const std::string lower = lower_case(unit);
  if (lower == unit && lower.ends_with("b/s")) {
    throw InputError("could be bits or bytes; write {0}Gb/s or {0}GB/s", number);
  }
  constexpr std::array<Unit, 6> kBases{
      {{"b/s", 0.125}, {"bps", 0.125}, {"bit/s", 0.125}, {"bit", 0.125}, {"B/s", 1}, {"Bps", 1}}};
  for (const Unit& base : kBases) {
    if (const auto scale = prefixed(unit, base.name)) return {number * *scale * base.scale};
  }
  throw InputError("needs a unit: {0}Gb/s (bits) or {0}GB/s (bytes)", number);
}

Seconds parse_time(std::string_view text) {
  constexpr std::array<Unit, 7> kUnits{{{"ns", 1e-9},
                                        {"us", 1e-6},
                                        {"µs", 1e-6},
                                        {"μs", 1e-6},
                                        {"ms", 1e-3},
                                        {"s", 1},
                                        {"min", 60}}};
  const Measure measure = split_measure(text);
  const auto scale = scale_of(measure.unit, kUnits);
  if (!scale) throw InputError("needs a unit of time, such as {0}us or {0}ms", measure.number);
  return Seconds(measure.number * *scale);
}

FlopRate parse_flop_rate(std::string_view text) {
  const Measure measure = split_measure(text);
  for (const std::string_view base : {"flop/s", "flops"}) {
    if (const auto scale = prefixed(lower_case(measure.unit), base)) {
      return {measure.number * *scale};
    }
  }
  throw InputError("needs a unit, such as {}TFLOP/s", measure.number);
}

std::string describe(Bytes bytes) {
  auto size = static_cast<double>(bytes.value);
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (size < 1024) return fmt::format("{:.4g} {}", size, unit);
    size /= 1024;
  }
  return fmt::format("{:.4g} TiB", size);
}

std::string describe(Bandwidth rate) { return fmt::format("{:.6g} GB/s", rate.value / 1e9); }

std::string describe(Seconds time) {
  if (time.count() >= 10) return fmt::format("{:.1f} s", time.count());
  if (time.count() >= 1e-3) return fmt::format("{:.4g} ms", to_ms(time));
  return fmt::format("{:.4g} us", time.count() * 1e6);
}

std::string describe_tokens(std::int64_t tokens) {
  if (tokens > 0 && tokens % (1 << 20) == 0) return fmt::format("{}M", tokens >> 20);
  if (tokens > 0 && tokens % 1024 == 0) return fmt::format("{}K", tokens >> 10);
  return std::to_string(tokens);
}

}  // namespace ringcast
