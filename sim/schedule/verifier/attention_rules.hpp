// The rules of the operations that compute attention: what each must be given, and what it makes.
#pragma once

#include "sim/schedule/verifier/coverage.hpp"
#include "sim/schedule/verifier/operands.hpp"

namespace ringcast::verifier {

// `group` is the problem's query heads for each KV head.
void follow(const Attention& attention, int group, const Operands& operands);
void follow(const AttentionBackward& attention, int group, Coverage& coverage,
            const Operands& operands);
void follow(const Merge& merge, const Operands& operands);
void follow(const Expand& expand, const Operands& operands);

}  // namespace ringcast::verifier
