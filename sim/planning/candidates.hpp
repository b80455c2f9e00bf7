#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace ringcast {

// Values of the keys that a planner chooses, such as strategy and ulysses.
using Choices = std::vector<std::pair<std::string, std::string>>;

// "strategy=usp ulysses=8".
std::string describe(const Choices& choices);
Settings with_choices(Settings settings, const Choices& choices);

struct Candidate {
  Choices choices;
  Job job;
};

struct Rejection {
  Choices choices;  // Those shared by all the splits that fail for this reason.
  std::string reason;
};

struct Candidates {
  std::vector<Candidate> legal;  // The simpler of two that run the same schedule comes first.
  std::vector<Rejection> illegal;
};

// The keys that a planner chooses. One that the settings give stays as it is.
std::span<const std::string_view> planned_keys();

// The settings of another layer of the same model, with every key freed that it may choose for
// itself: its tokens stay on the ranks where `main` has them.
Settings splits_beside(Settings layer, const Split& main);
// The error if none of those is legal. `refusal` is why the layers cannot share the split.
InputError no_split_beside(const AttentionKind& kind, const InputError& refusal);

// Every way in which the settings' library could split the problem. With a model, that leaves out
// the splits beside which another kind of its layers cannot run.
Candidates list_candidates(const Settings& settings, const Scenario& problem);

}  // namespace ringcast
