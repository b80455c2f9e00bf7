// Proves without numbers that a schedule computes attention. docs/schedules.md says what the proof
// covers. It has three parts:
//   hazards    each rank alone: buffers are alive, and no two streams race;
//   lockstep   all ranks together: every transfer finds its other ends, in any order of streams;
//   dataflow   what every byte holds, from the bound inputs to the bound outputs.
// Without races, every order of streams computes the same values, so one order is followed.
#pragma once

#include "sim/schedule/schedule.hpp"

namespace ringcast {

// Both throw an InputError that names the rank, the operation and the rule. The tensors of each
// operation must agree in shape, which a strategy ensures and the reader of a file checks.
void verify(const Schedule& schedule, const Shape& shape);

// Only that the schedule is safe to run, whatever it computes.
void verify_safety(const Schedule& schedule);

}  // namespace ringcast
