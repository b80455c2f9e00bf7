#pragma once

#include "sim/schedule/schedule.hpp"
#include "sim/schedule/verifier/coverage.hpp"
#include "sim/schedule/verifier/operands.hpp"

namespace ringcast::verifier {

// Follows the data of all ranks, as the lockstep run shows it their operations.
class Dataflow {
 public:
  struct Member {
    Place place;
    const Collective* collective;
  };

  Dataflow(const Schedule& schedule, const Shape& shape);

  // Any operation but a transfer.
  void run(Place place, const Operation& operation);
  void deliver(Place sender, Region from, Place receiver, Region to);
  // The members are in their communicator's order, and agree on the call.
  void collect(std::span<const Member> members);
  // Checks the outputs that are due.
  void end_phase(int phase);

 private:
  class Visitor;

  Operands operands_at(Place place);
  void bind(const Bind& bind, const Operands& operands);
  void check_bound(Role role);
  Pieces sum_of_blocks(std::span<const Member> members, Bytes offset, Bytes size, Place place);

  const Declarations& declarations_;
  const Mask& mask_;
  Shape shape_;
  Values values_;
  TokenLists lists_;
  Coverage coverage_;
  std::deque<Memory> memories_;
  std::vector<std::pair<Place, Bind>> outputs_;
  std::map<Role, int> input_dims_;  // Of the inputs bound so far.
};

}  // namespace ringcast::verifier
