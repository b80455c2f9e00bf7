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

// Back from the last recorded operation through whatever held each one up, in order of time and
// without gaps. It crosses to the peer that posted a transfer last, if that peer was recorded;
// otherwise the wait for it counts as part of the transfer.
std::vector<PathSegment> critical_path(const RecordedPass& pass);

}  // namespace ringcast
