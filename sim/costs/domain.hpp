// What a set of timings covered. A cost fitted to them can be trusted only that far.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "sim/support/json.hpp"
#include "sim/topology/cluster.hpp"

namespace ringcast {

// Where a number comes from, strongest first.
enum class Basis : std::uint8_t {
  measured,      // Fitted to timings taken on this kind of GPU, by us or by the user.
  published,     // Fitted to figures that other people published.
  extrapolated,  // Fitted on this hardware, but to other shapes, sizes or scales.
  assumed,       // Reasoned, or carried over from other hardware.
};
constexpr auto names_of(Basis /*tag*/) {
  return name_list("measured", "published", "extrapolated", "assumed");
}

// The circumstances of one timing, or of one cost in a prediction.
struct Conditions {
  std::map<std::string, double> sizes;       // Such as the number of queries.
  std::map<std::string, std::string> kinds;  // What has no order, such as the kind of mask.
};

struct Domain {
  struct Interval {
    double least;
    double most;
  };

  Basis basis = Basis::assumed;
  std::optional<Gpu> gpu;  // None for what holds on any GPU, as a library's habits do.
  std::set<std::string> sources;
  std::int64_t timings = 0;
  // The logarithmic error that nine in ten of the timings stayed within, when left out of the fit.
  double error = 0;
  std::map<std::string, Interval> sizes;
  std::map<std::string, std::set<std::string>> kinds;

  static Domain of_one_timing(const Conditions& conditions, std::optional<Gpu> gpu, Basis basis,
                              const std::string& source);

  // Takes in further timings. Those of another GPU replace these, since the fit now follows them.
  void absorb(const Domain& later);

  // "24 timings from magi and ring_flash_attention".
  [[nodiscard]] std::string credit() const;
};

// Equal in name and in every figure.
bool is_same_gpu(const Gpu& a, const Gpu& b);
// Equal in all that computes, as an H100, an H200 and an H800 are.
bool is_same_chip(const Gpu& a, const Gpu& b);

// Up to a few of the names, as a list in words.
std::string name_some(const std::set<std::string>& names);

Json to_json(const Domain& domain);
Domain domain_from(const Json& json);

}  // namespace ringcast
