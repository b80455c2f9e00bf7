#pragma once

#include "sim/costs/pricer.hpp"
#include "sim/scenario/scenario.hpp"

namespace ringcast {

// What one operation on a stream is, and what it would cost alone.
struct PricedOperation {
  const Operation& operation;
  const Section& section;
  Pass pass;
  Ticket ticket;
  const Task& task;
  Bytes sent;
  Bytes memory;  // The most that was allocated since the operation before, workspace included.

  [[nodiscard]] std::string_view name() const;
};

// Walks ranks' programs without simulating them. The arguments must outlive it.
class PricedPrograms {
 public:
  PricedPrograms(const Scenario& scenario, const Schedule& schedule);

  // In the order of issue, forward and then backward.
  void for_each(int rank, const std::function<void(const PricedOperation&)>& take);

  // Operations and their messages: what a record of the rank would hold.
  std::int64_t size_of(int rank);

 private:
  const Schedule& schedule_;
  Pricer pricer_;
};

}  // namespace ringcast
