#pragma once

#include <memory>
#include <string>

#include "sim/scenario/scenario.hpp"

// Schedules as files, so that a new strategy can be written in any language. docs/schedules.md has
// the format.
namespace ringcast {

inline constexpr int kScheduleFormat = 2;

// `schedule` is that of the scenario's first pack.
std::string schedule_json(const Scenario& scenario, const Schedule& schedule);

struct StoredSchedule {
  Scenario scenario;
  std::unique_ptr<Schedule> schedule;
};

// What the verifier must prove of a file. A run with numbers needs only that it is safe.
enum class Proof : std::uint8_t { attention, safety };

// Trusts nothing in the file: it is checked and verified, and each call's work is counted afresh.
// `overrides` may change the machine and the kernel, but not the problem.
StoredSchedule parse_schedule(std::string_view text, const std::filesystem::path& path,
                              const Settings& overrides = {}, Proof proof = Proof::attention);

}  // namespace ringcast
