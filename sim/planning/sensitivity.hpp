// Answers `predict --explain`: what doubling each resource would gain, and what each link carries.
#pragma once

#include "sim/result/prediction.hpp"

namespace ringcast {

// The time of both passes with the same split, when one resource is twice as fast.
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

// Returns the groups that carry traffic, the busiest first. The vectors are indexed by LinkId.
std::vector<LinkGroup> group_links(const Topology& topology, const std::vector<Bytes>& carried,
                                   const std::vector<Bandwidth>& capacities, Seconds time);

Json to_json(const Sensitivity& sensitivity);

}  // namespace ringcast
