#pragma once

#include <memory>

#include "sim/schedule/builder.hpp"
#include "sim/schedule/declarations.hpp"
#include "sim/schedule/sections.hpp"
#include "sim/workload/mask.hpp"

namespace ringcast {

// One program for each rank, in phases. Each phase works on the buffers that the last one left.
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
  [[nodiscard]] virtual const Declarations& declarations() const = 0;
  // Of the problem that its Bind operations tie it to.
  [[nodiscard]] virtual const Mask& mask() const = 0;
  [[nodiscard]] virtual Index padded_tokens() const = 0;

  // A power of two. Flipping the bits below it in every rank's number changes no program's cost.
  [[nodiscard]] virtual int lanes() const { return 1; }

  // Writes the program of `builder.rank()`, yielding Pause::phase between the phases.
  virtual Sections write(Builder& builder) const = 0;
};

// Reads one rank's program a section at a time.
class Program {
 public:
  Program(const Schedule& schedule, int rank);

  // Replaces `section` with the next one. False once at the end of each phase, when every stream
  // joins.
  bool next(Section& section);

  // What is left of the phase, as one section.
  Section whole_phase();

 private:
  std::unique_ptr<Builder> builder_;
  Sections sections_;
  bool phase_is_over_ = false;
};

}  // namespace ringcast
