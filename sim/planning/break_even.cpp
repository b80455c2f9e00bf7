#include "sim/planning/break_even.hpp"

#include <cmath>
#include <numeric>

#include "sim/support/parallel.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr double kLevel = 0.02;  // Within this of its best time, a curve has levelled off.
constexpr double kResolution = 0.01;
constexpr int kDoublings = 4;
constexpr int kSignificantDigits = 4;
constexpr std::size_t kMostCurves = 16;

using Curve = std::vector<const SweepPoint*>;

Seconds time_of(const SweepPoint& point) { return point.time(); }

class BreakEvenFinder {
 public:
  BreakEvenFinder(const Settings& settings, bool replan, const Axis& axis, std::size_t position)
      : settings_(settings),
        replan_(replan),
        key_(axis.key),
        position_(position),
        scale_(axis.key, axis.values.front()) {}

  // Returns the curve's legal points, in rising order of the key.
  [[nodiscard]] Curve ordered(Curve curve) const {
    std::erase_if(curve, [](const SweepPoint* point) { return !point->prediction; });
    std::stable_sort(curve.begin(), curve.end(),
                     [&](auto* a, auto* b) { return amount(*a) < amount(*b); });
    return curve;
  }

  [[nodiscard]] BreakEven level(Curve curve) const {
    const Choices others = others_of(*curve.front());
    const std::string start = others.empty() ? "" : describe(others) + ": ";
    const bool lower_is_better = key_.ends_with("latency") || key_.ends_with("oversubscription") ||
                                 key_ == "reconfiguration_time";
    if (lower_is_better) std::reverse(curve.begin(), curve.end());
    Seconds best = Seconds::max();
    for (const SweepPoint* point : curve) best = std::min(best, time_of(*point));
    const Seconds level = best * (1 + kLevel);
    const auto fast = std::find_if(curve.begin(), curve.end(),
                                   [&](auto* point) { return time_of(*point) <= level; });
    const std::string& end = text_of(*curve.back());
    if (fast == curve.begin()) {
      return {BreakEven::Kind::levels_off,
              {others},
              text_of(**fast),
              fmt::format("{}{} does not matter even at {}: going on to {} gains less than 2%.",
                          start, key_, text_of(**fast), end)};
    }
    if (*fast == curve.back()) {
      return {BreakEven::Kind::still_matters,
              {others},
              "",
              fmt::format("{}{} still matters at {}, the end of the range.", start, key_, end)};
    }
    const std::string value = narrow(**std::prev(fast), **fast, [&](const std::string& text) {
      const auto time = time_at(others, text);
      return time ? std::optional(*time <= level) : std::nullopt;
    });
    return {BreakEven::Kind::levels_off,
            {others},
            value,
            fmt::format("{}{} stops mattering at {}: going on to {} gains less than 2%.", start,
                        key_, value, end)};
  }

  [[nodiscard]] std::vector<BreakEven> crossings(const Curve& a, const Curve& b) const {
    const std::vector<Choices> both{others_of(*a.front()), others_of(*b.front())};
    std::vector<BreakEven> found;
    const SweepPoint* before = nullptr;
    bool a_led = false;
    for (const SweepPoint* point : a) {
      const auto match = std::find_if(
          b.begin(), b.end(), [&](auto* other) { return text_of(*other) == text_of(*point); });
      if (match == b.end() || time_of(**match) == time_of(*point)) continue;
      const bool a_leads = time_of(*point) < time_of(**match);
      if (before != nullptr && a_leads != a_led) {
        const std::string value = narrow(*before, *point, [&](const std::string& text) {
          const auto first = time_at(both[0], text);
          const auto second = time_at(both[1], text);
          return first && second ? std::optional((*first < *second) == a_leads) : std::nullopt;
        });
        found.push_back(
            {BreakEven::Kind::crossing, both, value,
             fmt::format("{} overtakes {} as {} reaches {}.", describe(both[a_leads ? 0 : 1]),
                         describe(both[a_leads ? 1 : 0]), key_, value)});
      }
      before = point;
      a_led = a_leads;
    }
    if (!found.empty() || before == nullptr) return found;
    return {{BreakEven::Kind::no_crossing, both, "",
             fmt::format("{} is never slower than {} in this range of {}.",
                         describe(both[a_led ? 0 : 1]), describe(both[a_led ? 1 : 0]), key_)}};
  }

  [[nodiscard]] Choices others_of(const SweepPoint& point) const {
    Choices others = point.values;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(position_));
    return others;
  }

 private:
  [[nodiscard]] const std::string& text_of(const SweepPoint& point) const {
    return point.values[position_].second;
  }
  [[nodiscard]] double amount(const SweepPoint& point) const { return scale_.read(text_of(point)); }

  [[nodiscard]] std::optional<Seconds> time_at(Choices values, const std::string& text) const {
    values.emplace_back(key_, text);
    const SweepPoint point = evaluate_point(settings_, std::move(values), replan_, 1);
    return point.prediction ? std::optional(time_of(point)) : std::nullopt;
  }

  // Bisects between a point where the test fails and one where it holds. Returns the value nearest
  // to `failing` at which it holds.
  template <class Test>
  [[nodiscard]] std::string narrow(const SweepPoint& failing, const SweepPoint& holding,
                                   Test holds) const {
    std::string answer = text_of(holding);
    // Lengths are narrowed in multiples of 1024. Other counts, such as gpus, are not narrowed,
    // because only some of their values are legal or fast.
    const bool length = key_.find("tokens") != std::string::npos || key_ == "window";
    if (scale_.is_whole() && !length) return answer;
    double no = amount(failing);
    double yes = amount(holding);
    while (std::abs(yes - no) > kResolution * std::max(yes, no) && yes + no > 1e-12) {
      const double mean = (no + yes) / 2;
      const std::string text =
          scale_.write(length ? std::round(mean / 1024) * 1024 : mean, kSignificantDigits);
      const double middle = scale_.read(text);
      const std::optional<bool> result =
          (middle - no) * (yes - middle) > 0 ? holds(text) : std::nullopt;
      if (!result) break;
      (*result ? yes : no) = middle;
      if (*result) answer = text;
    }
    return answer;
  }

  const Settings& settings_;
  bool replan_;
  const std::string& key_;
  std::size_t position_;
  Scale scale_;
};

// The key's value as the user wrote it, or else the cluster's value.
std::string present_value(const Settings& settings, const std::vector<Axis>& axes,
                          const std::string& key) {
  if (const Setting* given = settings.find(key)) return given->text;
  Choices first;
  for (const Axis& axis : axes) first.emplace_back(axis.key, axis.values.front());
  const Cluster cluster = resolve_machine(with_choices(settings, first)).cluster;
  if (key == "nic_bandwidth") return fmt::format("{}Gb/s", cluster.nic_bandwidth.value * 8e-9);
  for (const auto& [name, text] : cluster_values(cluster)) {
    if (name == key) return text;
  }
  throw InputError("has no value to start from; vary it too");
}

}  // namespace

std::size_t add_break_even_axis(const Settings& settings, std::string_view key,
                                std::vector<Axis>& axes) {
  const Setting asked{"break_even", canonical_name(key)};
  Settings named;
  named.set(asked.text, "", "break_even");
  check_keys(named);
  auto axis =
      std::find_if(axes.begin(), axes.end(), [&](auto& item) { return item.key == asked.text; });
  return asked.parse([&](const std::string& name) -> std::size_t {
    if (axis == axes.end()) {
      const std::string present = present_value(settings, axes, name);
      if (present == "none") throw InputError("is none in this cluster; vary it too");
      const Scale scale(name, present);
      Axis added{name};
      for (int power = -kDoublings; power <= kDoublings; ++power) {
        const double amount = std::ldexp(scale.read(present), power);
        if (amount >= 1 || (!scale.is_whole() && !name.ends_with("oversubscription"))) {
          added.values.push_back(scale.write(amount));
        }
      }
      axis = axes.insert(axes.end(), added);
    }
    std::size_t curves = 1;
    for (const Axis& other : axes) {
      if (other.key != name) curves = std::min(curves * other.values.size(), kMostSweepPoints);
    }
    if (curves > kMostCurves)
      throw InputError("compares at most {} curves; vary less", kMostCurves);
    const auto own = cluster_keys();
    if (curves == 1 &&
        std::none_of(own.begin(), own.end(), [&](auto& item) { return item.name == name; })) {
      throw InputError("needs two curves to cross; vary strategy, for example");
    }
    for (const std::string& value : axis->values) static_cast<void>(Scale(name, value));
    return axis - axes.begin();
  });
}

std::vector<BreakEven> find_break_even(const Settings& settings, const SweepOptions& options,
                                       const Sweep& sweep, std::size_t axis) {
  const BreakEvenFinder finder(settings, options.replan, sweep.axes[axis], axis);
  std::vector<Curve> curves;
  for (const Curve& curve : sweep.curves(axis)) {
    if (Curve legal = finder.ordered(curve); legal.size() > 1) curves.push_back(std::move(legal));
  }
  const auto resources = cluster_keys();
  const bool is_resource = std::any_of(resources.begin(), resources.end(), [&](const KeyHelp& key) {
    return key.name == sweep.axes[axis].key;
  });
  // A curve paired with itself is checked for where it levels off. Two curves are checked for
  // crossings if they differ in exactly one key.
  std::vector<std::pair<const Curve*, const Curve*>> questions;
  for (const Curve& curve : curves) {
    if (is_resource) questions.emplace_back(&curve, &curve);
  }
  for (auto a = curves.begin(); a != curves.end(); ++a) {
    for (auto b = std::next(a); b != curves.end(); ++b) {
      const Choices first = finder.others_of(*a->front());
      const Choices second = finder.others_of(*b->front());
      const int differing = std::inner_product(first.begin(), first.end(), second.begin(), 0,
                                               std::plus(), std::not_equal_to());
      if (differing == 1) questions.emplace_back(&*a, &*b);
    }
  }
  std::vector<std::vector<BreakEven>> answers(questions.size());
  parallel_for(questions.size(), options.threads, [&](std::size_t i) {
    const auto [a, b] = questions[i];
    answers[i] = a == b ? std::vector{finder.level(*a)} : finder.crossings(*a, *b);
  });
  std::vector<BreakEven> all;
  for (const auto& answer : answers) all.insert(all.end(), answer.begin(), answer.end());
  return all;
}

}  // namespace ringcast
