#include "sim/schedule/verifier/verifier.hpp"

#include "sim/schedule/verifier/dataflow.hpp"
#include "sim/schedule/verifier/hazards.hpp"
#include "sim/schedule/verifier/lockstep.hpp"

namespace ringcast {

void verify(const Schedule& schedule, const Shape& shape) {
  verifier::check_hazards(schedule);
  verifier::Dataflow dataflow(schedule, shape);
  verifier::run_in_lockstep(schedule, &dataflow);
}

void verify_safety(const Schedule& schedule) {
  verifier::check_hazards(schedule);
  verifier::run_in_lockstep(schedule, nullptr);
}

}  // namespace ringcast
