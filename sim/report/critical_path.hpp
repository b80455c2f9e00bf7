// Finds the chain of operations that determined a simulated pass's time.
#pragma once

#include "sim/report/recording.hpp"

namespace ringcast {

struct PathSegment {
  int rank;
  Stream stream;
  std::string_view name;  // The operation's, or "host" while the GPU waits for a launch.
  Activity activity;
  Tick begin;
  Tick end;
};

// Traces back from the last recorded operation, through whatever each operation waited for. The
// segments are returned in order of time, without gaps. At a transfer, the path crosses to the peer
// that posted last, if that peer was recorded. Otherwise the wait counts as part of the transfer.
std::vector<PathSegment> critical_path(const RecordedPass& pass);

}  // namespace ringcast
