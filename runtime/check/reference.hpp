// Attention on whole tensors in fp64, straight from its definition. It shares nothing with the
// schedules: no slices, shards, or log-sum-exp merging.
#pragma once

#include <array>
#include <vector>

#include "sim/strategy/job.hpp"

namespace ringcast::runtime {

// [tokens][batch][heads][dim] of the unsharded problem.
struct WholeTensor {
  Index tokens = 0;
  int batch = 0;
  int heads = 0;
  int dim = 0;
  std::vector<double> values;

  [[nodiscard]] Index index(Index token, int sequence, int head) const {
    return ((token * batch + sequence) * heads + head) * dim;
  }
};

// All tensors: seeded inputs that the shape's type holds exactly, and outputs of zeros. With a
// `latent`, that and the rotary part are the inputs, and K and V are made from them.
class Problem {
 public:
  Problem(const Mask& mask, const Shape& shape, std::optional<Latent> compressed = {});

  [[nodiscard]] std::array<Role, 4> outputs() const;

  [[nodiscard]] WholeTensor& operator[](Role role) {
    return tensors_.at(static_cast<std::size_t>(role));
  }
  [[nodiscard]] const WholeTensor& operator[](Role role) const {
    return tensors_.at(static_cast<std::size_t>(role));
  }

  // Adds to the outputs what the query heads `share`, `share + shares`, ... contribute.
  void solve(int share, int shares);

 private:
  void attend(int share, int shares);
  void expand(Pass pass);

  const Mask& mask_;
  std::optional<Latent> latent_;
  std::array<WholeTensor, names_of(Role{}).size()> tensors_;
};

// Throws an InputError if the reference would take too long or too much memory.
void require_checkable(const MaskSpec& mask, const Shape& shape);

}  // namespace ringcast::runtime
