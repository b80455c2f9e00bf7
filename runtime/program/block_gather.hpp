#pragma once

#include "runtime/program/slicing.hpp"

namespace ringcast::runtime {

// Lowers a call with a block-sparse mask: each query block's keys are gathered into one segment of
// a ragged kernel.
std::vector<Primitive> gather_blocks(const MaskedCall& call);

}  // namespace ringcast::runtime
