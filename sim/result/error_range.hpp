// The range in which nine of ten real runs fall:  time x exp(-w) to time x exp(w),
//
//   w = (attention's share x error.attention + the rest's share x error.overhead) x reach
//
// The two widths are set by the residuals of published runs that the fit left out. A share whose
// costs are assumed, and not fitted on this GPU, adds error.assumed. reach grows by
// error.per_doubling each time the job doubles past the largest that was validated on this GPU.
#pragma once

#include "sim/result/prediction.hpp"

namespace ringcast {

// Reads the prediction's breakdowns and evidence.
void add_error_ranges(Prediction& prediction);

}  // namespace ringcast
