#pragma once

#include <memory>

#include "sim/schedule/schedule.hpp"
#include "sim/strategy/implementation.hpp"
#include "sim/strategy/split.hpp"

namespace ringcast {

// An attention problem and the way it is run: all that a schedule depends on, besides the pack.
struct Job {
  MaskSpec mask;
  Shape shape;
  Split split;
  Implementation implementation = Implementation::ringcast;
  Kernel kernel = Kernel::cudnn;

  [[nodiscard]] Habits habits() const;

  // Of one kernel call on the whole problem.
  [[nodiscard]] Work undivided_work(const Mask& drawn) const;

  // The counted work of a pass: 4 x pairs x heads x head size forward, and 2.5 times that backward.
  [[nodiscard]] Flops flops(double pairs, Pass pass) const;
};

// The job must be legal, as a resolved scenario's is.
std::unique_ptr<Schedule> make_schedule(const Job& job, const Pack& pack);

}  // namespace ringcast
