// Lists a rank's operations with their prices, for reports and exports.
#pragma once

#include "sim/costs/pricer.hpp"
#include "sim/scenario/scenario.hpp"

namespace ringcast {

// One operation on a stream, and what it would cost if it ran alone.
struct PricedOperation {
  const Operation& operation;
  const Section& section;
  Pass pass;
  Ticket ticket;
  const Task& task;
  Bytes sent;
  Bytes memory;  // The peak allocation since the previous operation, workspace included.

  [[nodiscard]] std::string_view name() const;
};

// Walks ranks' programs without simulating them. The arguments must outlive it.
class PricedPrograms {
 public:
  PricedPrograms(const Scenario& scenario, const Schedule& schedule);

  // Visits the rank's operations in the order of issue, forward and then backward.
  void for_each(int rank, const std::function<void(const PricedOperation&)>& take);

  // Estimates the size of the rank's recording: its operations, with an exchange counted once for
  // each send.
  std::int64_t size_of(int rank);

 private:
  const Schedule& schedule_;
  Pricer pricer_;
};

}  // namespace ringcast
