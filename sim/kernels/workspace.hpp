// The memory that an attention call needs while it runs, besides its arguments.
#pragma once

#include "sim/support/units.hpp"
#include "sim/workload/kernels.hpp"

namespace ringcast {

// A call may take only some rows of its tensors, such as the later half of each document.
struct CallRows {
  Index taken;
  Index in_tensor;
};

struct WorkspaceQuery {
  Kernel kernel;
  Pass pass;
  MaskKind mask;
  Shape shape;  // With the call's own heads.
  CallRows queries;
  CallRows keys;
};

Bytes workspace_of(const Work& work, const WorkspaceQuery& call);

}  // namespace ringcast
