// Runs all ranks with the least overlap possible: each issues its operations one at a time, and
// stops at a transfer until that has finished. A wait can only name an earlier operation, so any
// other order of streams lets a rank get at least as far. If this order finishes, all of them do.
//
// That includes a GPU with one hardware queue, and an allocator that holds a stream back until
// memory is free. It demands what NCCL does: that ranks call their communicators in one order.
#pragma once

#include "sim/schedule/schedule.hpp"

namespace ringcast::verifier {

class Dataflow;

// Throws an InputError if ranks disagree on a transfer, or stop for good. If `dataflow` is given,
// it is shown each operation as it runs.
void run_in_lockstep(const Schedule& schedule, Dataflow* dataflow);

}  // namespace ringcast::verifier
