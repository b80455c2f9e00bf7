// Decides which collective each test of a log measured, and on how many GPUs. Two ratios of the
// columns check what the log says:
//   size / (count * element)  is the rank count for alltoall, all_gather and reduce_scatter,
//                             and otherwise 1;
//   busbw / algbw             is the collective's bus factor, which depends on the rank count.
#include "calibration/import/nccl_log.hpp"

#include <boost/iterator/counting_iterator.hpp>
#include <map>
#include <set>

#include "calibration/import/gpu_products.hpp"
#include "calibration/import/nccl_test.hpp"
#include "calibration/import/scan.hpp"
#include "sim/result/collective.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

using nccl_tests::Row;
using nccl_tests::Test;

constexpr std::int64_t kOldestNcclMinor = 12;
constexpr double kRateRounding = 0.00501;  // GB/s.

// From 1000 GB/s up, a rate is printed with fewer decimals.
double rounding_of(double rate) { return rate < 1000 ? kRateRounding : 0.5; }

bool is_in_blocks(CollectiveKind kind) {
  return kind != CollectiveKind::sendrecv && kind != CollectiveKind::all_reduce;
}

std::int64_t blocks_of(const Row& row) {
  const std::int64_t block = row.count * nccl_tests::element_bytes(row.type);
  return block == 0 ? 0 : (row.size.value + block / 2) / block;
}

bool is_self_consistent(const Row& row) {
  const double rate = static_cast<double>(row.size.value) / row.time.count() / 1e9;
  return row.time > Seconds(0) && std::abs(rate - row.algbw) <= kRateRounding + 0.05 * rate;
}

bool has_form_of(const Row& row, CollectiveKind kind) {
  const bool reduces = !row.redop.empty() && row.redop != "none";
  if (row.rooted) return false;
  if (kind == CollectiveKind::sendrecv) return true;  // It prints a redop that it does not use.
  if (kind == CollectiveKind::alltoall) return !reduces;
  return !row.only_out_of_place_checked && reduces == (kind != CollectiveKind::all_gather);
}

struct RankRange {
  std::int64_t least = 0;
  std::int64_t most = -1;

  [[nodiscard]] bool empty() const { return least > most; }
};

// Narrows `range` to the rank counts that agree with the row. The bus factor never falls as ranks
// are added, so bisection finds them.
RankRange narrow(RankRange range, const Row& row, CollectiveKind kind) {
  const std::int64_t blocks = blocks_of(row);
  if (is_in_blocks(kind)) range = {std::max(range.least, blocks), std::min(range.most, blocks)};
  if (range.empty() || !has_form_of(row, kind) || (!is_in_blocks(kind) && blocks != 1)) return {};
  const auto first_above = [&](double roundings) {
    using Ranks = boost::counting_iterator<std::int64_t>;
    return *std::partition_point(
        Ranks(range.least), Ranks(range.most + 1), [&](std::int64_t ranks) {
          const double factor = bus_factor(kind, static_cast<int>(ranks));
          return factor * row.algbw - row.busbw <=
                 roundings * (rounding_of(row.busbw) + factor * rounding_of(row.algbw));
        });
  };
  return {first_above(-1), first_above(1) - 1};
}

// An excerpt may keep only some of the Rank lines.
bool lists_ranks_from_zero(const Test& test) {
  return !test.devices.empty() && test.devices.back().rank + 1 == std::ssize(test.devices);
}

// The rank counts for which every row agrees with this collective. Counts below the number of ranks
// that the log lists are ruled out.
RankRange ranks_that_fit(const Test& test, CollectiveKind kind) {
  RankRange range{2, limits::kGpus};
  if (lists_ranks_from_zero(test)) range.least = std::max(range.least, std::ssize(test.devices));
  for (const Row& row : test.rows) range = narrow(range, row, kind);
  return range;
}

std::string letters_of(std::string_view text) {
  std::string letters = lower_case(text);
  std::erase_if(letters, [](char letter) { return letter == '_' || letter == '-'; });
  return letters;
}

std::optional<CollectiveKind> only_kind_in(std::string_view text) {
  std::vector<CollectiveKind> named = all_of<CollectiveKind>();
  std::erase_if(named, [letters = letters_of(text)](CollectiveKind kind) {
    return !contains(letters, letters_of(name_of(kind)));
  });
  return named.size() == 1 ? std::optional(named[0]) : std::nullopt;
}

CollectiveKind choose_kind(const Test& test, const std::filesystem::path& path,
                           std::optional<CollectiveKind> op) {
  const auto by_log = only_kind_in(test.name);
  const auto by_file = only_kind_in(path.filename().string());
  const auto fits = [&](std::optional<CollectiveKind> kind) {
    return kind && !ranks_that_fit(test, *kind).empty();
  };
  if (fits(by_log)) return *by_log;
  if (!by_log && fits(by_file)) return *by_file;
  if (!by_log && fits(op)) return *op;

  std::vector<std::string> fitting;
  for (const CollectiveKind kind : all_of<CollectiveKind>()) {
    if (fits(kind)) fitting.emplace_back(name_of(kind));
  }
  const std::string columns =
      fmt::format("its columns and ranks fit {}",
                  fitting.empty() ? "no modelled collective" : list_words(fitting));
  if (by_log) throw InputError("{}: the log says {}, but {}", test.place, test.name, columns);
  if (op) throw InputError("{}: --op says {}, but {}", test.place, name_of(*op), columns);
  if (by_file) {
    throw InputError("{}: the file's name says {}, but {}; give --op", test.place,
                     name_of(*by_file), columns);
  }
  throw InputError("{}: the log does not name its collective, and {}; give --op", test.place,
                   columns);
}

struct Placement {
  std::optional<std::int64_t> gpus;
  std::optional<std::int64_t> gpus_per_node;
  bool is_uneven = false;
  bool is_interleaved = false;  // Consecutive ranks are on different nodes.
};

Placement place_ranks(const Test& test, CollectiveKind kind) {
  const RankRange range = ranks_that_fit(test, kind);
  std::map<std::string_view, std::int64_t> hosts;
  std::set<std::int64_t> indices;
  std::size_t host_changes = 0;
  for (std::size_t i = 0; i < test.devices.size(); ++i) {
    ++hosts[test.devices[i].host];
    indices.insert(test.devices[i].index);
    host_changes += i > 0 && test.devices[i].host != test.devices[i - 1].host ? 1 : 0;
  }
  const std::int64_t listed = test.devices.empty() ? 0 : test.devices.back().rank + 1;
  const bool lists_all = lists_ranks_from_zero(test) && listed == range.least;
  Placement placement;
  if (lists_all || range.least == range.most) {
    placement.gpus = range.least;
  } else if (kind != CollectiveKind::sendrecv && listed >= range.least && listed <= range.most) {
    placement.gpus = listed;  // The bus factor confirms that the excerpt kept the last rank.
  }
  // In containers, each rank may have its own host name even on one node. Its device number is
  // still right.
  const bool has_true_hosts = hosts.size() < test.devices.size() || indices.size() == 1;
  if (test.local_ranks) {
    placement.gpus_per_node = test.local_ranks;
  } else if (lists_all && has_true_hosts) {
    placement.gpus_per_node = hosts.begin()->second;
    placement.is_uneven = std::any_of(hosts.begin(), hosts.end(), [&](const auto& host) {
      return host.second != placement.gpus_per_node;
    });
    placement.is_interleaved = host_changes >= hosts.size();
  } else if (placement.gpus && listed >= placement.gpus && test.devices.back().index > 0) {
    placement.gpus_per_node = test.devices.back().index + 1;
  }
  if (placement.gpus_per_node && (placement.gpus_per_node == 0 ||
                                  placement.gpus.value_or(0) % *placement.gpus_per_node != 0)) {
    placement.is_uneven = true;
  }
  return placement;
}

// Returns why the whole test must be left out, or an empty string if it is usable.
std::string obstacle(const Test& test) {
  const auto any_row = [&](auto holds) {
    return std::any_of(test.rows.begin(), test.rows.end(), holds);
  };
  const auto kind = only_kind_in(test.name);
  if (!test.name.empty() && (!kind || letters_of(test.name) != letters_of(name_of(*kind)))) {
    return "ringcast does not model it";
  }
  if (any_row([](const Row& row) { return row.rooted; })) {
    return "it has a root rank, and ringcast models no such collective";
  }
  if (test.cpu_time) return "it reports the CPU's time; run it without -C";
  if (test.failed && !any_row([](const Row& row) { return row.wrong; })) {
    return "it failed validation";
  }
  for (const nccl_tests::Device& device : test.devices) {
    if (device.group != test.devices[0].group) return "NCCL_TESTS_SPLIT ran several groups at once";
  }
  // Pasting may truncate a GPU's name, so compare only the names that are recognised.
  std::set<const GpuProduct*> products;
  std::set<std::string_view> names;
  for (const nccl_tests::Device& device : test.devices) {
    if (names.insert(device.gpu).second) products.insert(product_named_in(device.gpu));
  }
  products.erase(nullptr);
  if (products.size() > 1) return "its ranks ran on different kinds of GPU";
  const bool crosses_no_link = test.devices.size() == 1 && test.devices[0].rank == 0;
  if (crosses_no_link &&
      !any_row([](const Row& row) { return row.busbw > 0 && row.busbw != row.algbw; })) {
    return "it ran on one GPU";
  }
  return {};
}

void drop_bad_rows(Test& test, std::vector<std::string>& notes) {
  for (const std::string& place : test.broken_rows) {
    notes.push_back(place + ": left out a row that is cut short");
  }
  std::erase_if(test.rows, [&](const Row& row) {
    if (row.size.value == 0) return true;
    if (!row.wrong && is_self_consistent(row)) return false;
    notes.push_back(
        fmt::format("{}: left out a row {}", row.place,
                    row.wrong ? "that failed validation" : "whose size, time and algbw disagree"));
    return true;
  });
}

std::string modelled_version(const Test& test, std::vector<std::string>& notes) {
  const std::vector<std::string_view> parts = split(test.nccl_version, ".");
  if (parts.size() < 2 || parts[0] != "2" || as_whole(parts[1]) >= kOldestNcclMinor)
    return test.nccl_version;
  notes.push_back(fmt::format("{}: NCCL {} is taken as 2.{}, the oldest that is modelled",
                              test.place, test.nccl_version, kOldestNcclMinor));
  return fmt::format("2.{}", kOldestNcclMinor);
}

void add_test(Test test, const std::filesystem::path& path, std::optional<CollectiveKind> op,
              Measurements& into) {
  const auto leave_out = [&](std::string_view reason) {
    into.notes.push_back(fmt::format("{}: left out {}: {}", test.place,
                                     test.name.empty() ? "a test" : excerpt(test.name), reason));
  };
  if (const std::string reason = obstacle(test); !reason.empty()) return leave_out(reason);
  drop_bad_rows(test, into.notes);
  if (test.rows.empty()) return leave_out("it has no usable row");

  const CollectiveKind kind = choose_kind(test, path, op);
  const Placement placement = place_ranks(test, kind);
  if (placement.is_uneven) return leave_out("its nodes hold different numbers of ranks");
  if (placement.is_interleaved && kind == CollectiveKind::sendrecv) {
    return leave_out("consecutive ranks are on different nodes; fill one node after another");
  }
  if (placement.gpus && !test.devices.empty() && test.devices.back().rank >= placement.gpus) {
    into.notes.push_back(
        fmt::format("{}: lists rank {}, but its bandwidth columns are those of {} ranks, which is "
                    "what was used",
                    test.place, test.devices.back().rank, *placement.gpus));
  }
  Settings keys;
  if (placement.gpus) keys.set("gpus", std::to_string(*placement.gpus), test.place);
  if (placement.gpus_per_node) {
    keys.set("gpus_per_node", std::to_string(*placement.gpus_per_node), test.place);
  }
  if (!test.nccl_version.empty())
    keys.set("nccl_version", modelled_version(test, into.notes), test.place);
  const std::string gpu = test.devices.empty() ? "" : test.devices[0].gpu;
  for (const Row& row : test.rows) {
    into.collectives.push_back(
        {{keys, row.place, path.filename().string(), false, gpu}, kind, row.size, row.time});
  }
}

bool is_json_object(std::string_view text) { return trim(text).starts_with('{'); }

}  // namespace

bool is_nccl_log(std::string_view text) {
  if (is_json_object(text)) return contains(text, "\"results\"") || contains(text, "\"ngpus\"");
  return contains(text, "# nThread") || contains(text, "(elements)") ||
         (contains(text, " algbw ") && contains(text, " busbw "));
}

void parse_nccl_log(const Pasted& log, const std::filesystem::path& path,
                    std::optional<CollectiveKind> op, Measurements& into) {
  std::vector<Test> tests =
      is_json_object(log.text) ? std::vector{nccl_tests::parse_json_report(log.text, path.string())}
                               : nccl_tests::parse_tables(log, path.string());
  if (std::all_of(tests.begin(), tests.end(), [](const Test& test) { return test.rows.empty(); })) {
    throw InputError(
        "{}: has no complete result row; the test may have stopped before its first size",
        path.string());
  }
  for (Test& test : tests) add_test(std::move(test), path, op, into);
}

}  // namespace ringcast
