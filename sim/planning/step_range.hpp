// The 90% range of a step's time. Nine in ten real steps should take from time x exp(-w) to time x
// exp(w), where
//
//   w^2 = base^2 + framework^2 + the sum over costs of (share x added error)^2 + sampling^2
//
// `base` is the error of held-out steps inside the domain: error.kernel on one GPU,
// error.step_calibrated after calibrating on steps of the same kind, and otherwise error.step. It
// is never less than the error of the user's own steps. `framework` and the added errors are for
// leaving a domain (see step_evidence.hpp). The waits for the host are a cost too, whose added
// error is error.step_host, and so are those for an offloaded optimizer, with error.step_offload.
// `sampling` is the error of simulating only some packs.
//
// Three causes only ever slow a step, and so raise only the upper end:
//  - With experts, its base is error.step_experts.
//  - It is at least the time that a host exp(error.step_host) times slower needs for the launches.
//  - If the memory is nearly full, it is at least time x exp(error.step_full_memory).
#pragma once

#include "sim/planning/step.hpp"

namespace ringcast {

// The parts of w, for a step whose time is simulated.
struct StepError {
  double base = 0;
  double rest = 0;  // Of the costs and the packs.
  Evidence framework;
  std::vector<Evidence> costs;
};

StepError step_error(const StepEstimate& step, const Profile& profile);

// Sets the step's evidence and its range, from the domains and the widths of `profile`.
void add_step_range(StepEstimate& step, const Profile& profile);

}  // namespace ringcast
