#pragma once

#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "sim/engine/engine.hpp"

namespace ringcast {

struct TransferTicks {
  double sending = 0;
  double receiving = 0;
};

// The least time that one rank's transfers take, in ticks, with the links to itself.
class LinkBound {
 public:
  LinkBound(const Topology& topology, const EngineOptions& options, int rank)
      : topology_(topology), options_(options), router_(topology), rank_(rank) {}

  // If `mirrored`, each receive is held up at its sender as long as the send in its place is here.
  TransferTicks transfer(std::span<const Send> sends, std::span<const Receive> receives,
                         bool mirrored) {
    double longest = 0;
    for (const Send& send : sends) {
      const Path& path = path_of(send.peer, send.exit, send.part);
      const auto bytes = static_cast<double>(send.bytes.value);
      const double start = send.delay + path.latency;
      if (send.most_per_second > 0) {
        longest = std::max(longest, start + bytes / send.most_per_second * 1e9);
      }
      load(path, start, bytes);
    }
    longest = std::max(longest, busiest());
    for (std::size_t i = 0; i < receives.size(); ++i) {
      load(path_of(receives[i].peer, kIncoming, RoutePart::whole), mirrored ? sends[i].delay : 0,
           static_cast<double>(receives[i].bytes.value));
    }
    return {longest, busiest()};
  }

  // Of the busiest link over the pass, which this ends.
  double end_phase() {
    double most = 0;
    for (auto& [id, link] : links_) most = std::max(most, std::exchange(link.pass, 0));
    return most;
  }

 private:
  static constexpr int kIncoming = -1;
  struct Load {
    double ticks_per_byte = 0;
    double start = 0;
    double transfer = 0;
    double pass = 0;
  };
  struct Path {
    std::vector<Load*> links;
    double latency = 0;
  };

  const Path& path_of(int peer, int exit, RoutePart part) {
    const auto [found, is_new] =
        paths_.try_emplace(std::int64_t{peer} << 32 | (exit + 1) << 2 | static_cast<int>(part));
    Path& path = found->second;
    if (!is_new) return path;
    Route route;
    if (exit == kIncoming) {
      router_.find(peer, rank_, peer, route);
      keep_certain_links(peer, route);
    } else if (part == RoutePart::inbound) {
      router_.find(peer, rank_, exit, route, part);
    } else {
      router_.find(rank_, peer, exit, route, part);
    }
    path.latency = route.latency.count() * 1e9;
    for (const LinkId id : route.links) {
      const Link& link = topology_.links()[id];
      const double efficiency = options_.link_efficiency.at(static_cast<std::size_t>(link.kind));
      links_[id].ticks_per_byte = 1e9 / (link.bandwidth.value * efficiency);
      path.links.push_back(&links_[id]);
    }
    return path;
  }

  // A message leaves by its sender's NIC or by the one on this rank's rail, so only the links that
  // both routes take are certain.
  void keep_certain_links(int peer, Route& route) {
    const Cluster& cluster = topology_.cluster();
    const int on_rail = peer - peer % cluster.gpus_per_node + rank_ % cluster.gpus_per_node;
    if (on_rail >= topology_.gpus() || cluster.transport(peer, on_rail) != LinkKind::nvlink) return;
    Route other;
    router_.find(peer, rank_, on_rail, other);
    const auto uncertain = [&](LinkId id) {
      return std::count(other.links.begin(), other.links.end(), id) == 0;
    };
    route.links.erase(std::remove_if(route.links.begin(), route.links.end(), uncertain),
                      route.links.end());
  }

  void load(const Path& path, double start, double bytes) {
    for (Load* link : path.links) {
      if (link->transfer == 0) loaded_.push_back(link);
      link->start = link->transfer == 0 ? start : std::min(link->start, start);
      link->transfer += bytes * link->ticks_per_byte;
    }
  }

  double busiest() {
    double most = 0;
    for (Load* link : loaded_) {
      link->pass += link->transfer;
      most = std::max(most, link->start + std::exchange(link->transfer, 0));
    }
    loaded_.clear();
    return most;
  }

  const Topology& topology_;
  const EngineOptions& options_;
  Router router_;
  int rank_;
  std::unordered_map<LinkId, Load> links_;
  std::unordered_map<std::int64_t, Path> paths_;
  std::vector<Load*> loaded_;
};

}  // namespace ringcast
