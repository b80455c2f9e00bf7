#include <nlohmann/json.hpp>

#include "cli/table.hpp"
#include "runtime/check/check.hpp"
#include "runtime/check/reference.hpp"
#include "runtime/commands/session.hpp"
#include "sim/replay/schedule_json.hpp"
#include "sim/result/prediction.hpp"
#include "sim/support/files.hpp"

namespace ringcast::runtime {
namespace {

// Over a case's packs.
struct Verdict {
  std::vector<OutputError> worst;
  std::optional<Refusal> refusal;

  void include(const std::vector<OutputError>& errors) {
    if (worst.empty()) worst = errors;
    for (std::size_t i = 0; i < errors.size(); ++i) {
      const double whole = std::max(worst[i].whole, errors[i].whole);
      if (errors[i].row > worst[i].row) worst[i] = errors[i];
      worst[i].whole = whole;
    }
  }
  [[nodiscard]] bool passed() const {
    return !refusal && std::all_of(worst.begin(), worst.end(), std::mem_fn(&OutputError::passes));
  }
  [[nodiscard]] std::string text() const {
    if (refusal) return refusal->what();
    for (const OutputError& error : worst) {
      if (error.passes()) continue;
      return fmt::format("FAILED: {} is worst at token {}", name_of(error.role), error.token);
    }
    return "ok";
  }
};

class CheckReport {
 public:
  void add(const Case& done, const Verdict& verdict) {
    const Job& job = done.scenario.job;
    const bool is_stored = done.stored != nullptr;
    const int gpus = job.split.gpus();
    cli::Row row{done.name, std::string(name_of(job.mask.kind)),
                 std::string(gpus > 1 && !is_stored ? name_of(job.split.strategy) : ""),
                 verdict.text(), std::to_string(gpus)};
    Json errors = Json::object();
    for (const OutputError& error : verdict.worst) {
      row.push_back(fmt::format("{:.1e}", error.whole));
      errors[std::string(name_of(error.role))] = {
          {"whole", error.whole}, {"worst_row", error.row}, {"worst_token", error.token}};
    }
    row.resize(rows_.front().size());
    rows_.push_back(row);
    cases_.push_back({{"scenario", to_json(done.scenario)},
                      {"passed", verdict.passed()},
                      {"result", verdict.text()},
                      {"errors", errors}});
    passed_ += verdict.passed() ? 1 : 0;
  }

  [[nodiscard]] Reply reply(bool as_json, const Hardware& hardware) const {
    const bool passed = passed_ == cases_.size();
    if (as_json) {
      return {json_text({{"format", kResultFormat},
                         {"passed", passed},
                         {"hardware", hardware_json(hardware)},
                         {"cases", cases_}}),
              passed};
    }
    return {fmt::format("{}{}{} of {} passed, with errors under {} against the fp64 reference.\n",
                        hardware_text(hardware), cli::format_table(rows_, 4), passed_,
                        cases_.size(), kTolerance),
            passed};
  }

 private:
  std::vector<cli::Row> rows_{{"", "mask", "strategy", "result", "gpus", "out", "dq", "dk", "dv"}};
  Json cases_ = Json::array();
  std::size_t passed_ = 0;
};

// The verifier proves only that it is safe to run, so that the numbers give a verdict of their own.
Case stored_case(const std::string& path, const cli::Arguments& arguments, const World& world) {
  StoredSchedule stored =
      parse_schedule(read_text(path), path, arguments.settings(), Proof::safety);
  Settings keys;
  keys.set("gpus", std::to_string(stored.schedule->ranks()), path);
  settle_gpus(keys, world);
  stored.scenario.packs.resize(1);
  require_checkable(stored.scenario.job.mask, stored.scenario.job.shape);
  return {.name = std::filesystem::path(path).filename().string(),
          .scenario = stored.scenario,
          .stored = std::move(stored.schedule)};
}

Reply run_check(const cli::Arguments& arguments, const World& world) {
  std::vector<Case> cases;
  world.together([&] {
    if (arguments.has("schedule")) {
      if (arguments.has("cases")) throw InputError("give --schedule or --cases, not both");
      for (const std::string& path : arguments.values("schedule")) {
        cases.push_back(stored_case(path, arguments, world));
      }
      return;
    }
    cases = read_cases(arguments, [&](Settings& keys) {
      settle_gpus(keys, world);
      if (!keys.has("samples")) put(keys, "samples", 1);
    });
    for (const Case& each : cases)
      require_checkable(each.scenario.job.mask, each.scenario.job.shape);
  });
  const std::unique_ptr<Device> device = open_device(arguments, world);
  const Rig everyone{world, device.get()};
  CheckReport report;
  for (const Case& each : cases) {
    prepare_ahead(everyone, cases, &each - cases.data());
    const Job& job = each.scenario.job;
    Verdict verdict;
    verdict.refusal = attempt(arguments, everyone, job.split.gpus(), [&](const Rig& rig) {
      for (const Pack& pack : each.scenario.packs) {
        const auto schedule = each.stored ? each.stored : make_schedule(job, pack);
        verdict.include(check(rig, *schedule, job.shape));
      }
    });
    report.add(each, verdict);
    if (world.rank() == 0) show_case_done(each, cases, verdict.text());
  }
  return report.reply(arguments.has("json"), device->hardware());
}

}  // namespace

RankCommand check_command() {
  return {"check",
          "Runs a schedule, and compares its output and gradients with an fp64 reference.",
          {cli::scenario_file(),
           cases_option(),
           {.flags = "--schedule",
            .help = "run stored schedules instead",
            .value_name = "SCHEDULE.json",
            .repeats = true}},
          run_check};
}

}  // namespace ringcast::runtime
