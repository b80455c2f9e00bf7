// The range in which nine of ten real runs fall is time x exp(-w) to time x exp(w), where
//
//   w^2  = (base x reach)^2 + the sum over costs of (share x added error)^2 + sampling^2
//   base = attention's share x error.attention + the rest's share x error.overhead
//
// The base is what remains inside the timings' domains, and is never less than the error that a
// domain records for its own timings. `reach` grows by error.per_doubling each time the job
// doubles past the largest that was checked. A cost outside its domain adds the error of each way
// in which it leaves it (see evidence.hpp), over the share of the time that it decides.
#pragma once

#include "sim/result/prediction.hpp"

namespace ringcast {

// Reads the prediction's breakdowns and evidence. `profile` supplies the widths.
void add_error_ranges(Prediction& prediction, const Profile& profile);

// The w of one NCCL call on its own.
double transfer_error(const Evidence& evidence, const Profile& profile);

// For two plans of one problem on one machine: the logarithm of the ratio of their times past which
// the one predicted faster really is, nine times in ten. Errors that both have,
// such as those of the same kernel and the same packs, cancel.
double difference_error(const Prediction& a, const Prediction& b, Pass pass = Pass::total);

}  // namespace ringcast
