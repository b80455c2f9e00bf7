#pragma once

#include <filesystem>
#include <string>

#include "sim/report/recording.hpp"

namespace ringcast {

// One operation of a real run, timed from its rank's start of the pass.
struct MeasuredSpan {
  std::string place;
  int rank;
  Pass pass;
  Ticket ticket;
  Tick begin;
  Tick end;
};

// The CSV that `ringcast-run bench --trace` writes.
std::vector<MeasuredSpan> parse_measured_trace(std::string_view text,
                                               const std::filesystem::path& path);

// "0-7,64": the ranks that a trace is to hold, out of `gpus`.
std::vector<int> parse_ranks(std::string_view text, int gpus);

// The JSON that Perfetto opens: a process for each rank and a track for each stream, with the
// measured stream beneath the simulated one. Without `ranks`, it holds as many as keep it quick to
// open. Refuses a measurement of another schedule.
std::string perfetto_trace(const Scenario& scenario, const Schedule& schedule,
                           const std::vector<int>& ranks = {},
                           const std::vector<MeasuredSpan>& measured = {});

}  // namespace ringcast
