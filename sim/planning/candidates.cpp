#include "sim/planning/candidates.hpp"

#include <set>

#include "sim/scenario/legality.hpp"
#include "sim/support/limits.hpp"

namespace ringcast {
namespace {

constexpr auto kPlannedKeys =
    name_list("strategy", "ulysses", "inner_ring", "layout", "placement", "stages");

using Texts = std::vector<std::string>;

Texts divisor_texts(int number) {
  Texts found;
  for (int divisor = 1; divisor <= number; ++divisor) {
    if (number % divisor == 0) found.push_back(std::to_string(divisor));
  }
  return found;
}

template <class Enum>
Texts name_texts() {
  constexpr auto kNames = names_of(Enum{});
  return {kNames.begin(), kNames.end()};
}

class CandidateLister {
 public:
  CandidateLister(const Settings& settings, const Scenario& problem)
      : settings_(settings),
        problem_(problem),
        context_(std::max<int>(
            1, problem.machine.gpus /
                   static_cast<int>(
                       settings.count("tensor_parallel", 1, limits::kGpus).value_or(1)))) {}

  Candidates list() {
    if (context_ == 1) {
      try_out({});
    } else if (const auto given = settings_.choice<Strategy>("strategy")) {
      list_strategy(*given);
    } else {
      for (const Strategy strategy : all_of<Strategy>()) list_strategy(strategy);
    }
    return std::move(result_);
  }

 private:
  // Each of `rows` with each value of `key`; the user's own value needs no entry.
  template <class Values>
  void branch(std::vector<Choices>& rows, const char* key, Values values) const {
    if (settings_.has(key)) return;
    std::vector<Choices> longer;
    for (const Choices& row : rows) {
      for (const std::string& value : values(row)) {
        longer.emplace_back(row).emplace_back(key, value);
      }
    }
    rows = std::move(longer);
  }

  [[nodiscard]] int ring_of(const Choices& row) const {
    const auto ulysses = with_choices(settings_, row).count("ulysses", 1, limits::kGpus);
    return std::max(1, context_ / static_cast<int>(ulysses.value_or(1)));
  }

  void list_strategy(Strategy strategy) {
    using enum Strategy;
    std::vector<Choices> rows{{{"strategy", std::string(name_of(strategy))}}};
    const bool two_level = strategy == usp || strategy == loongtrain;
    if (two_level) branch(rows, "ulysses", [&](const Choices&) { return divisor_texts(context_); });
    if (strategy == loongtrain) {
      branch(rows, "inner_ring", [&](const Choices& row) { return divisor_texts(ring_of(row)); });
    }
    if (two_level || strategy == ring || strategy == allgather) {
      branch(rows, "layout", [](const Choices&) { return name_texts<LayoutKind>(); });
    }
    if (two_level)
      branch(rows, "placement", [](const Choices&) { return name_texts<Placement>(); });
    if (strategy == magi) {
      branch(rows, "stages", [](const Choices&) { return Texts{"1", "2", "4", "8"}; });
    }
    for (const Choices& row : rows) try_out(row);
  }

  void try_out(const Choices& choices) {
    const Settings settings = with_choices(settings_, choices);
    Job job = problem_.job;
    try {
      resolve_split(settings, problem_.machine.cluster, problem_.machine.gpus, job);
    } catch (const InputError& error) {
      return reject(choices, error.what());
    }
    if (const Setting* ignored = ignored_key(job.split)) {
      return reject(choices, ignored
                                 ->error(fmt::format("is given, and strategy {} cannot keep it",
                                                     name_of(job.split.strategy)))
                                 .what());
    }
    if (schedules_.insert(identity(job)).second) result_.legal.push_back({choices, job});
  }

  [[nodiscard]] const Setting* ignored_key(const Split& split) const {
    if (settings_.has("strategy") || context_ == 1) return nullptr;
    if (settings_.count("ulysses", 1, limits::kGpus).value_or(split.ulysses) != split.ulysses) {
      return settings_.find("ulysses");
    }
    if (split.strategy != Strategy::loongtrain && settings_.has("inner_ring")) {
      return settings_.find("inner_ring");
    }
    const bool deals_its_own =
        split.strategy == Strategy::hybrid || split.strategy == Strategy::magi;
    return deals_its_own ? settings_.find("layout") : nullptr;
  }

  // Equal for two splits that write the same schedule: a ring is usp without an all-to-all, and usp
  // is loongtrain with one window or windows of one, unless their gradients take different routes.
  static std::array<int, 7> identity(const Job& job) {
    const Split& split = job.split;
    const Habits habits = job.habits();
    const bool plain = split.strategy == Strategy::ring || split.strategy == Strategy::usp;
    const int plain_window = habits.single_ring_is_outer ? 1 : split.ring;
    const bool all_outer =
        split.inner_ring == 1 && habits.gradient_route == GradientRoute::follows_keys;
    return {static_cast<int>(plain ? Strategy::loongtrain : split.strategy),
            split.ulysses,
            plain || all_outer ? plain_window : split.inner_ring,
            static_cast<int>(split.layout),
            split.ulysses > 1 && split.ring > 1 ? static_cast<int>(split.placement) : 0,
            split.stages,
            static_cast<int>(habits.gradient_route)};
  }

  void reject(const Choices& choices, const std::string& reason) {
    for (Rejection& earlier : result_.illegal) {
      if (earlier.reason != reason) continue;
      std::erase_if(earlier.choices, [&](const auto& choice) {
        return std::find(choices.begin(), choices.end(), choice) == choices.end();
      });
      return;
    }
    result_.illegal.push_back({choices, reason});
  }

  const Settings& settings_;
  const Scenario& problem_;
  int context_;
  std::set<std::array<int, 7>> schedules_;
  Candidates result_;
};

}  // namespace

std::string describe(const Choices& choices) {
  std::string text;
  for (const auto& [key, value] : choices) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", key, value);
  }
  return text;
}

Settings with_choices(Settings settings, const Choices& choices) {
  for (const auto& [key, value] : choices) settings.set(key, value);
  return settings;
}

std::span<const std::string_view> planned_keys() { return kPlannedKeys; }

Candidates list_candidates(const Settings& settings, const Scenario& problem) {
  return CandidateLister(settings, problem).list();
}

}  // namespace ringcast
