#include "runtime/commands/session.hpp"
#include "sim/scenario/libraries.hpp"
#include "sim/support/csv.hpp"
#include "sim/support/files.hpp"
#include "sim/support/pasted.hpp"

namespace ringcast::runtime {
namespace {

constexpr std::size_t kPreparedAtOnce = 32;
// A file of measurements can be run again, so its own columns are no mistake.
constexpr auto kResultColumns = name_list(
    "pass", "time_ms", "tflops_per_gpu", "spread_pct", "peak_memory_bytes", "source", "status",
    "shared_gpu", "rank", "forward_ms", "backward_ms", "forward_bytes", "backward_bytes");

Case case_of(const Settings& row) {
  Case made{row.all().begin()->second.place};
  for (const auto& [column, cell] : row.all()) {
    const bool is_result = column.starts_with("info_") ||
                           std::count(kResultColumns.begin(), kResultColumns.end(), column) > 0;
    (is_result ? made.results : made.keys).add(cell);
  }
  made.name = std::filesystem::path(made.name).filename().string();
  return made;
}

std::vector<Case> rows_of(const std::string& path) {
  std::vector<Case> cases;
  std::set<std::string> seen;
  for (const Settings& row : parse_csv(strip_pasting(read_text(path)).text, path,
                                       name_list("tokens", "documents", "mask", "gpus"))) {
    Case made = case_of(row);
    // The two passes of one measurement are one case.
    if (seen.insert(sheet_text({&made.keys, 1}) + cell_of(made.results, "rank")).second) {
      cases.push_back(std::move(made));
    }
  }
  if (cases.empty()) throw InputError("{}: has no rows", path);
  return cases;
}

}  // namespace

cli::Option cases_option() {
  return {"--cases", "run each row of a table of scenario keys", "CASES.csv"};
}

std::vector<Case> read_cases(const cli::Arguments& arguments,
                             const std::function<void(Settings&)>& settle) {
  std::vector<Case> cases =
      arguments.has("cases") ? rows_of(arguments.value("cases")) : std::vector<Case>(1);
  const Settings common = arguments.settings();
  for (Case& each : cases) {
    try {
      each.keys.overlay(common);
      settle(each.keys);
      each.scenario = resolve(each.keys);
      if (each.scenario.job.indexer) {
        throw each.keys.error("model", "",
                              "has indexed attention, which the runtime cannot execute");
      }
    } catch (const InputError& error) {
      if (std::string_view(error.what()).find(each.name) != std::string_view::npos) throw;
      throw InputError("{}: {}", each.name, error.what());
    }
  }
  return cases;
}

std::pair<Settings, std::uint64_t> sweep_keys(const cli::Arguments& arguments,
                                              const Hardware& hardware) {
  Settings keys = arguments.settings();
  const std::uint64_t seed = keys.count("seed", 0, Index{1} << 52).value_or(1);
  keys.erase("seed");
  for (const auto& [key, setting] : keys.all()) {
    if (key != "cluster") throw setting.error("these shapes are drawn; give only cluster and seed");
  }
  match_cluster(keys, hardware);
  for (const char* key : {"gpus", "heads", "tokens"}) put(keys, key, 1);
  Settings machine;
  put(machine, "cluster", cell_of(scenario_row(resolve(keys), keys), "cluster"));
  return {machine, seed};
}

void require_own_kernel(const Settings& keys) {
  if (load_library(keys)->name != kOwnLibrary) {
    throw keys.error("implementation", "", "can be checked, but only ringcast can be timed");
  }
  if (keys.choice<Kernel>("kernel").value_or(Kernel::cudnn) != Kernel::cudnn) {
    throw keys.error("kernel", "", "only cudnn is timed here; the PyTorch probe times the others");
  }
}

void settle_gpus(Settings& keys, const World& world) {
  if (!keys.has("gpus")) put(keys, "gpus", world.size());
  const Index gpus = *keys.get("gpus", parse_count);
  if (gpus <= world.size()) return;
  throw keys.error(
      "gpus", "",
      fmt::format("needs as many ranks, but the job has {}; start it with mpirun -n {}",
                  world.size(), gpus));
}

std::optional<Refusal> attempt(const cli::Arguments& arguments, const Rig& rig, int ranks,
                               const std::function<void(const Rig&)>& work) {
  const World& world = rig.world;
  std::optional<Refusal> refused;
  std::optional<InputError> bad_input;
  try {
    if (world.rank() < ranks) work({world.part({0, 1, ranks}), rig.device});
  } catch (const Refusal& refusal) {
    refused = refusal;
    if (!arguments.has("cases")) bad_input = InputError("{}", refusal.what());
  } catch (const InputError& error) {
    bad_input = error;
  }
  world.watchdog().note("waiting for the other ranks", world.rank() >= ranks);
  world.together([&] {
    if (bad_input) throw InputError(*bad_input);
  });
  return refused;
}

void show_case_done(const Case& done, std::span<const Case> cases, std::string_view result) {
  if (cases.size() == 1) return;
  fmt::print(stderr, "[{}/{}] {}: {}\n", &done - cases.data() + 1, cases.size(), done.name, result);
}

void prepare_ahead(const Rig& rig, std::span<const Case> cases, std::size_t next) {
  if (next % kPreparedAtOnce != 0 || cases.size() == 1 || rig.world.size() > 1) return;
  std::vector<Scenario> scenarios;
  for (const Case& each : cases.subspan(next, std::min(kPreparedAtOnce, cases.size() - next))) {
    scenarios.push_back(each.scenario);
  }
  prepare_kernels(rig, scenarios);
}

}  // namespace ringcast::runtime
