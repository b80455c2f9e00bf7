// What the commands share: starting the ranks, and reading what to run.
#pragma once

#include "cli/command.hpp"
#include "runtime/measure/sheet.hpp"
#include "sim/support/json.hpp"

namespace ringcast::runtime {

struct Reply {
  std::string text;
  bool passed = true;
};

// A command that every rank runs. Only the first rank's reply is printed.
struct RankCommand {
  std::string name;
  std::string help;
  std::vector<cli::Option> options;
  std::function<Reply(const cli::Arguments&, const World&)> run;
};

RankCommand check_command();
RankCommand bench_command();
RankCommand rehearse_command();
RankCommand measure_command();
cli::Command shapes_command();

// Adds the options that choose the back end. `status` becomes the process's exit status.
cli::Command on_every_rank(const RankCommand& command, int& status);

std::unique_ptr<Device> open_device(const cli::Arguments& arguments, const World& world);
std::string hardware_text(const Hardware& hardware);
Json hardware_json(const Hardware& hardware);

std::optional<std::int64_t> count_option(const cli::Arguments& arguments, const std::string& name,
                                         std::int64_t least, std::int64_t most);
Seconds time_option(const cli::Arguments& arguments, const std::string& name, Seconds fallback);

std::vector<cli::Option> timing_options(int repeats);
TimingPlan timing_plan(const cli::Arguments& arguments, int repeats);

// Gives the keys the cluster that this GPU belongs to, or refuses one that it does not.
void match_cluster(Settings& keys, const Hardware& hardware);

struct Case {
  std::string name;
  Settings keys;
  Settings results;  // The other columns of its row.
  Scenario scenario;
  std::shared_ptr<const Schedule> stored;  // In place of the scenario's own.
};

cli::Option cases_option();
// The scenario, or each row of --cases under it. `settle` adds the command's defaults to the keys.
std::vector<Case> read_cases(const cli::Arguments& arguments,
                             const std::function<void(Settings&)>& settle);
// For a sweep that draws its own shapes: the cluster's key, and the seed. Refuses any other.
std::pair<Settings, std::uint64_t> sweep_keys(const cli::Arguments& arguments,
                                              const Hardware& hardware);
// Timings of another kernel or library would be ours under its name.
void require_own_kernel(const Settings& keys);
// The default is all of the ranks, and the limit too.
void settle_gpus(Settings& keys, const World& world);

// Runs `work` on as many ranks as the case has GPUs. With --cases, a Refusal is returned on the
// first rank and the sweep goes on; otherwise it is an InputError.
std::optional<Refusal> attempt(const cli::Arguments& arguments, const Rig& rig, int ranks,
                               const std::function<void(const Rig&)>& work);

// Reports on standard error as a sweep goes, so that a fault later on loses nothing.
void show_case_done(const Case& done, std::span<const Case> cases, std::string_view result);

// Builds the kernels of the next few cases at once, at every few.
void prepare_ahead(const Rig& rig, std::span<const Case> cases, std::size_t next);

}  // namespace ringcast::runtime
