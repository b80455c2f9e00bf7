// Distinct types for times, sizes and rates, and their conversion to and from text with units.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace ringcast {

// A number that can be added only to a quantity of the same kind.
template <class Tag, class Number>
struct Quantity {
  Number value{};

  friend constexpr auto operator<=>(const Quantity&, const Quantity&) = default;
  friend constexpr Quantity operator+(Quantity a, Quantity b) { return {a.value + b.value}; }
  friend constexpr Quantity operator-(Quantity a, Quantity b) { return {a.value - b.value}; }
  friend constexpr Quantity operator*(Quantity a, Number factor) { return {a.value * factor}; }
  friend constexpr Quantity operator/(Quantity a, Number divisor) { return {a.value / divisor}; }
  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }
};

using Seconds = std::chrono::duration<double>;
using Bytes = Quantity<struct BytesTag, std::int64_t>;
using Bandwidth = Quantity<struct BandwidthTag, double>;  // Bytes a second, in one direction.
using Flops = Quantity<struct FlopsTag, double>;
using FlopRate = Quantity<struct FlopRateTag, double>;

constexpr Seconds operator/(Bytes bytes, Bandwidth rate) {
  return Seconds(static_cast<double>(bytes.value) / rate.value);
}
constexpr Seconds operator/(Flops flops, FlopRate rate) {
  return Seconds(flops.value / rate.value);
}
constexpr FlopRate operator/(Flops flops, Seconds time) { return {flops.value / time.count()}; }

constexpr double to_ms(Seconds time) { return time.count() * 1e3; }
constexpr double to_tflops(FlopRate rate) { return rate.value / 1e12; }
constexpr Seconds microseconds(double count) { return Seconds(count * 1e-6); }
constexpr Bytes mebibytes(std::int64_t count) { return {count << 20}; }

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

// Each parser throws an InputError that states the rule; the caller adds the place.
double parse_number(std::string_view text);
std::int64_t parse_count(std::string_view text);  // 8192, 8K, 1.5M, 1e6; K is 1024.
Bytes parse_bytes(std::string_view text);         // 32MiB, 80GB; 32M and 4096 as in nccl-tests.
Bandwidth parse_bandwidth(std::string_view text);
Seconds parse_time(std::string_view text);
FlopRate parse_flop_rate(std::string_view text);

// Rounded for people, in units that the parsers read.
std::string describe(Bytes bytes);
std::string describe(Bandwidth rate);
std::string describe(Seconds time);
std::string describe_tokens(std::int64_t tokens);

}  // namespace ringcast
