#pragma once

#include "sim/result/prediction.hpp"

namespace ringcast {

// Both passes, with one resource twice as fast and the same split.
struct Doubling {
  std::string resource;
  Seconds time{};
  double gain = 0;  // The share of the time that it saves.
};

// The links that join two kinds of device, such as "gpu -> nvswitch". Loads are of both passes.
struct LinkGroup {
  std::string name;
  int links = 0;
  std::vector<LinkLoad> used;  // The busiest first.
};

struct Sensitivity {
  std::vector<Doubling> doublings;
  std::vector<LinkGroup> traffic;
};

Sensitivity find_sensitivity(const Prediction& prediction);

// The groups that carry anything, the busiest first. The vectors are by LinkId.
std::vector<LinkGroup> group_links(const Topology& topology, const std::vector<Bytes>& carried,
                                   const std::vector<Bandwidth>& capacities, Seconds time);

Json to_json(const Sensitivity& sensitivity);

}  // namespace ringcast
