#include "sim/planning/sweep.hpp"

#include <unistd.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"
#include "cli/commands/outputs.hpp"
#include "cli/table.hpp"
#include "sim/planning/rows.hpp"
#include "sim/support/text.hpp"

namespace ringcast::cli {
namespace {

// Only on a terminal, where the line can be written over and then cleared.
void show_progress(std::size_t done, std::size_t all) {
  fmt::print(stderr, "\r\033[K{}", done < all ? fmt::format("{} of {} points", done, all) : "");
}

Row figures_of(const SweepPoint& point, bool with_steps) {
  const Prediction& prediction = *point.prediction;
  const auto rate = [](const PassPrediction& pass) {
    return fmt::format("{:.1f}", to_tflops(pass.rate_per_gpu));
  };
  Row row{describe(prediction.total.time), rate(prediction.forward),
          prediction.backward ? rate(*prediction.backward) : "-",
          percent(prediction.total.scaling_efficiency), describe(prediction.total.peak_memory)};
  if (with_steps) row.push_back(point.step ? describe(point.step->time) : "-");
  if (!prediction.fits) {
    row.emplace_back("does not fit");
  } else if (point.step && !point.step->fits) {
    row.emplace_back("the step does not fit");
  }
  return row;
}

std::string sweep_text(const Sweep& sweep, bool replanned) {
  const bool with_steps =
      std::any_of(sweep.points.begin(), sweep.points.end(),
                  [](const SweepPoint& point) { return point.step.has_value(); });
  std::vector<Row> rows(1);
  for (const Axis& axis : sweep.axes) rows[0].push_back(axis.key);
  if (replanned) rows[0].emplace_back("best split");
  const std::size_t text_columns = rows[0].size();
  rows[0].insert(rows[0].end(),
                 {"layer time", "forward TFLOP/s", "backward", "efficiency", "memory"});
  if (with_steps) rows[0].emplace_back("step estimate");

  std::vector<std::string> reasons;
  for (const SweepPoint& point : sweep.points) {
    Row& row = rows.emplace_back();
    for (const auto& [key, value] : point.values) row.push_back(excerpt(value));
    if (point.prediction) {
      if (replanned) row.push_back(describe(point.prediction->scenario.job.split));
      for (std::string& cell : figures_of(point, with_steps)) row.push_back(std::move(cell));
      continue;
    }
    const auto number = std::find(reasons.begin(), reasons.end(), point.reason) - reasons.begin();
    if (number == std::ssize(reasons)) reasons.push_back(point.reason);
    row.push_back(fmt::format("see [{}]", number + 1));
  }
  std::string below;
  for (std::size_t i = 0; i < reasons.size(); ++i)
    below += fmt::format("[{}] {}\n", i + 1, reasons[i]);
  for (const std::string& note : sweep.notes) below += note + "\n";
  for (const BreakEven& item : sweep.break_even) below += item.sentence + "\n";
  return format_table(rows, text_columns) + (below.empty() ? "" : "\n" + below);
}

std::string run_sweep_command(const Arguments& arguments) {
  if (arguments.has("csv") && arguments.has("json"))
    throw InputError("give --csv or --json, not both");
  SweepOptions options{.replan = arguments.has("plan")};
  for (const std::string& text : arguments.values("vary")) options.axes.push_back(parse_axis(text));
  if (arguments.has("break-even")) options.break_even = arguments.value("break-even");
  if (isatty(STDERR_FILENO) != 0) options.progress = show_progress;

  const Sweep sweep = run_sweep(arguments.settings(), options);
  if (arguments.has("report")) write_report(arguments, "sweep", to_json(sweep));
  if (arguments.has("json")) return json_text(to_json(sweep));
  if (!arguments.has("csv")) return sweep_text(sweep, options.replan);
  for (const std::string& note : sweep.notes) fmt::print(stderr, "{}\n", note);
  for (const BreakEven& item : sweep.break_even) fmt::print(stderr, "{}\n", item.sentence);
  return rows_as_csv(rows_of(sweep));
}

}  // namespace

Command sweep_command() {
  return {"sweep",
          "Predictions for every combination of the varied keys.",
          {scenario_file(),
           {"--vary", "a key's values: a list, or a range that doubles (A..B) or adds (A..B:+STEP)",
            "KEY=A,B,C", false, true},
           {"--plan", "take the fastest split at each point"},
           {"--break-even", "find where this key stops mattering, or two curves cross", "KEY"},
           {"--csv", "print CSV"},
           report_option()},
          run_sweep_command};
}

}  // namespace ringcast::cli
