#include "cli/commands/outputs.hpp"

#include "sim/replay/schedule_json.hpp"
#include "sim/report/chakra.hpp"
#include "sim/report/html.hpp"
#include "sim/report/perfetto.hpp"
#include "sim/support/files.hpp"

namespace ringcast::cli {
namespace {

// A report is named after the file that it answers.
std::string report_title(const Arguments& arguments) {
  for (const char* name : {"scenario", "schedule", "files"}) {
    if (arguments.has(name)) return std::filesystem::path(arguments.value(name)).stem().string();
  }
  return {};
}

void write_trace(const Arguments& arguments, const Scenario& scenario, const Schedule& schedule) {
  std::vector<MeasuredSpan> measured;
  if (arguments.has("measured")) {
    measured =
        parse_measured_trace(read_text(arguments.value("measured")), arguments.value("measured"));
  }
  std::vector<int> ranks;
  if (arguments.has("trace-ranks")) {
    ranks = arguments.setting("trace-ranks").parse([&](std::string_view text) {
      return parse_ranks(text, schedule.ranks());
    });
  }
  write_whole(arguments.value("trace"), perfetto_trace(scenario, schedule, ranks, measured));
}

}  // namespace

Option report_option() { return {"--report", "write a self-contained HTML page", "FILE.html"}; }

void write_report(const Arguments& arguments, std::string_view command, const Json& result) {
  if (!arguments.has("report")) return;
  write_whole(arguments.value("report"), result_report(command, result, report_title(arguments)));
}

std::vector<Option> prediction_file_options() {
  return {report_option(),
          {"--trace", "write a trace for Perfetto", "FILE.json"},
          {"--trace-ranks", "the ranks to trace, such as 0-7,64 (default all that fit)", "RANKS"},
          {"--measured", "set a trace of ringcast-run's beside the simulated one", "FILE.csv"},
          {"--chakra", "write Chakra traces for ASTRA-sim, as PREFIX.RANK.et", "PREFIX"},
          {"--schedule-out", "write the schedule, for replay", "FILE.json"}};
}

Prediction predict_with_files(const Arguments& arguments, const Scenario& scenario,
                              const Schedule* stored) {
  for (const char* name : {"trace-ranks", "measured"}) {
    if (arguments.has(name) && !arguments.has("trace"))
      throw InputError("--{} needs --trace", name);
  }
  std::unique_ptr<Schedule> made;
  const auto shown = [&]() -> const Schedule& {
    if (stored == nullptr && !made) made = make_schedule(scenario.job, scenario.packs.front());
    return stored != nullptr ? *stored : *made;
  };
  // These go first, so that one past its limit is refused before a long simulation.
  if (arguments.has("chakra")) {
    export_chakra(scenario, shown(), [&](const std::string& suffix, std::string_view content) {
      write_whole(arguments.value("chakra") + suffix, content);
    });
  }
  if (arguments.has("schedule-out")) {
    write_whole(arguments.value("schedule-out"), schedule_json(scenario, shown()));
  }
  if (arguments.has("trace")) write_trace(arguments, scenario, shown());

  Prediction prediction = stored != nullptr ? predict(scenario, *stored) : predict(scenario);
  if (stored != nullptr) {
    prediction.notes.push_back(
        fmt::format("The operations are those of {}, whatever strategy it names.",
                    arguments.value("schedule")));
  }
  if (arguments.has("report")) {
    write_whole(arguments.value("report"),
                prediction_report(prediction, shown(), report_title(arguments)));
  }
  return prediction;
}

}  // namespace ringcast::cli
