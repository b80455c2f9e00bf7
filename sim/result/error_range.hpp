// The 90% range of a prediction. Nine in ten real runs should take from time x exp(-w) to time x
// exp(w), where
//
//   w^2  = (base x reach)^2 + the sum over costs of (share x added error)^2 + sampling^2
//   base = attention's share x error.attention + the rest's share x error.overhead
//
// `base` is the error of costs that are used inside the domain of their timings. It is never less
// than the error that a domain records for its own timings. `reach` starts at 1, and grows by
// error.per_doubling each time the job doubles past the largest job that was checked. A cost that
// is used outside its domain has an added error (see evidence.hpp), weighted by the share of the
// time that depends on that cost. `sampling` is the error of simulating only some packs.
#pragma once

#include "sim/result/prediction.hpp"

namespace ringcast {

// Sets each pass's range from its breakdown and the evidence. `profile` has the error parameters.
void add_error_ranges(Prediction& prediction, const Profile& profile);

// The w of one NCCL call on its own.
double transfer_error(const Evidence& evidence, const Profile& profile);

// How far apart two plans' predicted times must be, as the logarithm of their ratio, for the order
// to be right nine times in ten. The plans are for one problem on one machine. Errors that both
// have, such as those of the same kernel and the same packs, cancel.
double difference_error(const Prediction& a, const Prediction& b, Pass pass = Pass::total);

}  // namespace ringcast
