#include <nlohmann/json.hpp>

#include "calibration/validation.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/measurement_files.hpp"
#include "cli/commands/outputs.hpp"
#include "cli/progress_line.hpp"

namespace ringcast::cli {
namespace {

std::string choices_text(const Validation& validation) {
  if (validation.choices.empty()) return {};
  const PlanChoice& worst = *std::max_element(
      validation.choices.begin(), validation.choices.end(),
      [](const PlanChoice& a, const PlanChoice& b) { return a.regret < b.regret; });
  return fmt::format(
      "The plan predicted fastest is within 3% of the best measured in {} of {} comparisons; at "
      "worst it is {} slower ({}).\n",
      validation.choices_within(kGoodChoice), validation.choices.size(), percent(worst.regret),
      validation.rows[worst.picked].place);
}

std::string validation_text(const Validation& validation) {
  std::vector<Row> rows{{"Row", "What", "Pass", "Measured", "Predicted", "Error"}};
  std::string flags;
  for (const ScoredRow& row : validation.rows) {
    rows.push_back({std::filesystem::path(row.place).filename().string(), row.what, row.pass,
                    describe(row.measured), describe(row.predicted),
                    fmt::format("{:+.1f}%", 100 * row.error())});
    if (!row.flag.empty()) flags += fmt::format("{}: {}.\n", row.place, row.flag);
  }
  for (const std::string& note : validation.notes) flags += note + "\n";
  std::vector<Row> groups{error_heading("Group")};
  for (const auto& [name, summary] : validation.groups) groups.push_back(error_row(name, summary));
  groups.push_back(error_row("All", validation.summary));
  return format_table(rows, 3) + "\n" + (flags.empty() ? "" : flags + "\n") + format_table(groups) +
         fmt::format("\nThe 90% range holds {} of the measurements.\n",
                     percent(validation.coverage, 0)) +
         choices_text(validation);
}

std::string run_validate(const Arguments& arguments) {
  ProgressLine progress;
  const Validation validation = validate(measurement_files(arguments), arguments.settings(),
                                         given_op(arguments), progress.counting("rows"));
  const Json json = to_json(validation);
  write_report(arguments, "validate", json);
  return arguments.has("json") ? json_text(json) : validation_text(validation);
}

}  // namespace

Command validate_command() {
  return {"validate",
          "Compare measured runs with their predictions.",
          {measurement_files_option(), op_option(), report_option()},
          run_validate};
}

}  // namespace ringcast::cli
