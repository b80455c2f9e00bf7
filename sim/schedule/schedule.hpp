#pragma once

#include <memory>

#include "sim/schedule/builder.hpp"
#include "sim/schedule/steps.hpp"
#include "sim/workload/mask.hpp"

namespace ringcast {

// One program for each rank: a forward pass, then a backward pass over the buffers that it left.
// It owns the token sets and work counts that its operations point to. Not for use by two threads.
class Schedule {
 public:
  Schedule() = default;
  Schedule(const Schedule&) = delete;
  Schedule(Schedule&&) = delete;
  Schedule& operator=(const Schedule&) = delete;
  Schedule& operator=(Schedule&&) = delete;
  virtual ~Schedule() = default;

  [[nodiscard]] virtual int ranks() const = 0;
  [[nodiscard]] virtual const Mask& mask() const = 0;
  [[nodiscard]] virtual Index padded_tokens() const = 0;

  // A power of two. Flipping the bits below it in every rank's number changes no program's cost.
  [[nodiscard]] virtual int lanes() const { return 1; }

  // Writes the program of `builder.rank()`, yielding Pause::pass between the two passes.
  virtual Steps write(Builder& builder) const = 0;
};

// Reads one rank's program a step at a time.
class Program {
 public:
  Program(const Schedule& schedule, int rank);

  // Replaces `step` with the next one. False once at the end of each pass, when every stream joins.
  bool next(Step& step);

  // What is left of the pass, as one step.
  Step whole_pass();

 private:
  std::unique_ptr<Builder> builder_;
  Steps steps_;
  bool pass_is_over_ = false;
};

}  // namespace ringcast
