// Latent attention's up-projection, as three matrix products:
//
//   K = latent Wk + rope S      V = latent Wv
//   dlatent = dK Wk' + dV Wv'   drope = dK S'
//
// Wk is zero in the columns of each head's rotary part, and S copies the rotary part into them.
// That keeps every product dense, for about a third more arithmetic than an Expand is priced with.
#pragma once

#include <functional>

#include "runtime/program/listing.hpp"

namespace ringcast::runtime {

// One KV head's weights, [rank][columns]: first those of its key, then those of its value. They are
// seeded, exact in both 16-bit types, and keep the variance of the latent near 1.
std::vector<float> head_weights(int kv_head, int rank, int columns);

// Wk, S and Wv.
struct ExpansionWeights {
  Address keys;
  Address rope;
  Address values;
};
ExpansionWeights add_weights(const Expand& expand, Listing& listing);

// A tensor, and the rows in which it holds the tokens.
struct TokenRows {
  Tensor tensor;
  Runs runs;
};

struct Expansion {
  TokenRows latent, rope, k, v;
  ExpansionWeights weights;
  bool backward;
  std::function<Address(Bytes)> scratch;
};
std::vector<Primitive> lower_expansion(const Expansion& expansion);

}  // namespace ringcast::runtime
