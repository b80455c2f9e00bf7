#include "runtime/measure/points.hpp"
#include "sim/strategy/part.hpp"

namespace ringcast::runtime {
namespace {

using enum CollectiveKind;

// Several calls to a barrier, as in nccl-tests, so that ranks' different starts count for little.
constexpr int kCallsInARow = 8;

struct Crowd {
  Group group;
  int per_node;
};

struct Transfer {
  Crowd crowd;
  CollectiveKind kind;
  Bytes size;  // As nccl-tests counts it.

  void append_to(Listing& listing, int rank, int calls) const {
    if (!crowd.group.contains(rank)) return;
    const Bytes share = size / crowd.group.size;
    const Collective call{kind,
                          DataType::bf16,
                          {crowd.group},
                          {0, {}, kind == all_gather ? share : size},
                          {0, {}, kind == reduce_scatter ? share : size}};
    const Primitive primitive =
        collective_primitive(call, kCollectiveStream, rank, listing.add_noise(call.input.size),
                             listing.add_noise(call.output.size));
    for (int i = 0; i < calls; ++i) append(listing, Pass::forward, kCollectiveStream, primitive);
  }

  [[nodiscard]] Seconds time(const Rig& rig, int calls, const TimingPlan& plan) const {
    Listing listing;
    append_to(listing, rig.world.rank(), calls);
    return sustained_time(rig, listing, Pass::forward, plan) / calls;
  }
};

// One node, then all ranks, then one rank of each node.
std::vector<Crowd> crowds_of(const World& world) {
  const World node = world.node();
  const int per_node = node.size();
  const int fullest = static_cast<int>(world.most(per_node));
  world.together([&] {
    if (per_node == fullest && world.rank() % per_node == node.rank()) return;
    throw InputError("every node must run the same number of consecutive ranks; map them by slot");
  });
  const int nodes = world.size() / per_node;
  std::vector<Crowd> crowds;
  if (per_node > 1) crowds.push_back({{0, 1, per_node}, per_node});
  if (nodes > 1) crowds.push_back({{0, 1, world.size()}, per_node});
  if (nodes > 1 && per_node > 1) crowds.push_back({{0, per_node, nodes}, 1});
  return crowds;
}

Point point_of(const Transfer& transfer, bool beside_attention, const PointOptions& options) {
  const auto [group, per_node] = transfer.crowd;
  Point point{fmt::format("{} {} {}x{}{}", name_of(transfer.kind), transfer.size.value,
                          group.size / per_node, per_node, beside_attention ? " beside" : ""),
              options.machine,
              {},
              true};
  put(point.keys, "gpus", group.size);
  if (group.size > per_node) put(point.keys, "gpus_per_node", per_node);
  if (beside_attention) put(point.keys, "probe", "transfer_beside");
  put(point.keys, beside_attention ? "transfer" : "op", name_of(transfer.kind));
  put(point.keys, beside_attention ? "traffic_bytes" : "bytes", transfer.size.value);
  point.run = [=](const Rig& rig) {
    SheetRow row;
    const Seconds apart = transfer.time(rig, beside_attention ? 1 : kCallsInARow, options.plan);
    put_ms(row, beside_attention ? "other_ms" : "time_ms", apart);
    if (!beside_attention) return std::vector{row};
    Listing listing = reference_attention(options);
    put_ms(row, "alone_ms", sustained_time(rig, listing, Pass::forward, options.plan));
    transfer.append_to(listing, rig.world.rank(), 1);
    // A schedule posts its transfer before the kernel that hides it.
    std::reverse(listing.of(Pass::forward).begin(), listing.of(Pass::forward).end());
    put_ms(row, "time_ms", sustained_time(rig, listing, Pass::forward, options.plan));
    return std::vector{row};
  };
  return point;
}

}  // namespace

std::vector<Point> transfer_points(const PointOptions& options, const World& world) {
  const std::vector<Index> kibibytes =
      options.toy_sizes ? std::vector<Index>{1, 16}
                        : std::vector<Index>{64, 512, 4 << 10, 16 << 10, 1 << 20, 128 << 10};
  std::vector<Point> points;
  for (const Crowd& crowd : crowds_of(world)) {
    for (const CollectiveKind kind : {sendrecv, alltoall, all_gather, reduce_scatter}) {
      Transfer transfer{crowd, kind, {}};
      for (const Index size : kibibytes) {
        transfer.size = {round_up(size << 10, Index{16} * crowd.group.size)};
        points.push_back(point_of(transfer, false, options));
      }
      points.push_back(point_of(transfer, true, options));
    }
  }
  return points;
}

}  // namespace ringcast::runtime
