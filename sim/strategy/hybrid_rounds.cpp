#include "sim/strategy/hybrid_rounds.hpp"

#include <bit>
#include <deque>
#include <numeric>
#include <set>

#include "sim/support/units.hpp"

namespace ringcast {
namespace {

constexpr double kBalanced = 0.05;
constexpr double kBucketSlack = 1.1;

struct Waiting {
  std::size_t document;
  int ranks;
  double cost;
};
using Bucket = std::deque<Waiting>;

// About as many buckets of equal cost as there are group sizes.
std::deque<Bucket> make_buckets(const std::vector<Waiting>& waiting) {
  std::set<int> sizes;
  double total = 0;
  for (const Waiting& item : waiting) {
    sizes.insert(item.ranks);
    total += item.cost;
  }
  const double most = kBucketSlack * total / static_cast<double>(sizes.size());
  std::deque<Bucket> buckets(1);
  double filled = 0;
  for (Index i = 0; i < std::ssize(waiting); ++i) {
    const Index unopened = std::ssize(sizes) - std::ssize(buckets);
    if (i > 0 && (filled + waiting[i].cost > most || std::ssize(waiting) - i <= unopened)) {
      buckets.emplace_back();
      filled = 0;
    }
    buckets.back().push_back(waiting[i]);
    filled += waiting[i].cost;
  }
  return buckets;
}

class RoundBuilder {
 public:
  explicit RoundBuilder(int members) : idle_(members) {}

  // Takes this round's documents out of `waiting`.
  Round build(std::vector<Waiting>& waiting) {
    std::deque<Bucket> buckets = make_buckets(waiting);
    bool mixed = false;
    while (!mixed || !is_balanced()) {
      const auto fitting = std::find_if(buckets.begin(), buckets.end(), [&](const Bucket& bucket) {
        return !bucket.empty() && place(bucket.front());
      });
      if (fitting == buckets.end()) break;
      mixed = mixed || fitting->front().ranks < groups_.front().ranks;
      fitting->pop_front();
    }
    waiting.clear();
    for (const Bucket& bucket : buckets)
      waiting.insert(waiting.end(), bucket.begin(), bucket.end());
    trim(waiting);
    return spread_over_idle_ranks();
  }

 private:
  struct Loaded {
    int ranks;
    double load;
    std::vector<Waiting> items;
  };

  bool place(const Waiting& item) {
    Loaded* chosen = nullptr;
    if (item.ranks <= idle_) {
      idle_ -= item.ranks;
      chosen = &groups_.emplace_back(Loaded{item.ranks, 0, {}});
    }
    for (Loaded& group : groups_) {
      const bool lighter = chosen == nullptr || group.load < chosen->load;
      if (group.ranks == item.ranks && lighter) chosen = &group;
    }
    if (chosen == nullptr) return false;
    chosen->load += item.cost;
    chosen->items.push_back(item);
    return true;
  }

  // The least and the most loaded group.
  auto extremes() {
    return std::minmax_element(groups_.begin(), groups_.end(),
                               [](const Loaded& a, const Loaded& b) { return a.load < b.load; });
  }
  bool is_balanced() {
    const auto [least, most] = extremes();
    return idle_ == 0 && most->load - least->load <= kBalanced * most->load;
  }
  double spread() {
    const auto [least, most] = extremes();
    return most->load - least->load;
  }

  // Hands the busiest group's last document back while that narrows the spread.
  void trim(std::vector<Waiting>& waiting) {
    while (idle_ == 0 && !is_balanced()) {
      Loaded& busiest = *extremes().second;
      if (busiest.items.size() == 1) return;
      const double before = spread();
      busiest.load -= busiest.items.back().cost;
      if (spread() >= before) return;
      waiting.push_back(busiest.items.back());
      busiest.items.pop_back();
    }
  }

  Round spread_over_idle_ranks() {
    for (;;) {
      Loaded& smallest =
          *std::min_element(groups_.begin(), groups_.end(),
                            [](const auto& a, const auto& b) { return a.ranks < b.ranks; });
      if (smallest.ranks > idle_) break;
      idle_ -= smallest.ranks;
      smallest.ranks *= 2;
    }
    Round round;
    int first = 0;
    for (const Loaded& group : groups_) {
      Crew& crew = round.emplace_back(Crew{{first, 1, group.ranks}, {}});
      for (const Waiting& item : group.items) crew.documents.push_back(item.document);
      first += group.ranks;
    }
    return round;
  }

  int idle_;
  std::vector<Loaded> groups_;
};

}  // namespace

std::vector<Round> plan_rounds(std::span<const Range> documents, int members, Index rank_tokens) {
  std::vector<Waiting> waiting;
  for (std::size_t i = 0; i < documents.size(); ++i) {
    const auto needed = std::bit_ceil<std::uint64_t>(ceil_div(documents[i].size(), rank_tokens));
    const auto ranks = static_cast<int>(std::min<std::uint64_t>(needed, members));
    const auto length = static_cast<double>(documents[i].size());
    waiting.push_back({i, ranks, length * length / ranks});
  }
  std::vector<Round> rounds;
  while (!waiting.empty()) {
    std::stable_sort(waiting.begin(), waiting.end(), [&](const Waiting& a, const Waiting& b) {
      return documents[a.document].size() > documents[b.document].size();
    });
    rounds.push_back(RoundBuilder(members).build(waiting));
  }
  return rounds;
}

}  // namespace ringcast
