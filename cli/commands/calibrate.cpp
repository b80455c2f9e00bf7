#include "calibration/calibrate.hpp"

#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"
#include "cli/commands/measurement_files.hpp"
#include "cli/progress_line.hpp"
#include "cli/save_files.hpp"
#include "sim/support/text.hpp"

namespace ringcast::cli {
namespace {

std::string calibration_text(const Calibration& calibration, const std::string& output) {
  std::vector<Row> errors{error_heading("Error")};
  for (const Calibration::Stage& stage : calibration.stages) {
    errors.push_back(error_row(stage.name + ", before", stage.before));
    errors.push_back(error_row(stage.name + ", cross-validated", stage.held_out));
  }
  std::vector<Row> values;
  for (const auto& [name, parameter] : calibration.profile.parameters()) {
    values.push_back({name, fmt::format("{:.4g}", parameter.value)});
  }
  const auto names = [](const std::set<std::string>& all) {
    return list_words({all.begin(), all.end()}, "and");
  };
  std::string text = format_table(values) + "\n" + format_table(errors) + "\n";
  if (!calibration.undetermined.empty()) {
    text += fmt::format("The data cannot determine these, so they keep their shipped values: {}.\n",
                        names(calibration.undetermined));
  }
  if (!calibration.at_bounds.empty()) {
    text += fmt::format(
        "These stopped at a physical bound, so the rows ask for more than they can explain: {}.\n",
        names(calibration.at_bounds));
  }
  for (const auto& [place, reason] : calibration.flagged) {
    text += fmt::format("{} is left out: {}.\n", place, reason);
  }
  for (const std::string& note : calibration.notes) text += note + "\n";
  return text + fmt::format("Wrote {}. Use it with --cluster {} --profile {}\n", output,
                            calibration.cluster, output);
}

std::string run_calibrate(const Arguments& arguments) {
  ProgressLine progress;
  const std::string& output = arguments.value("output");
  const auto files = measurement_files(arguments);
  const Calibration calibration = calibrate(files, arguments.settings(), given_op(arguments),
                                            progress.counting("fits of this stage"));
  save_file(output, calibration.profile.to_text());
  return arguments.has("json") ? json_text(to_json(calibration))
                               : calibration_text(calibration, output);
}

}  // namespace

Command calibrate_command() {
  return {"calibrate",
          "Fit a profile to measurements of one cluster.",
          {measurement_files_option(),
           output({"-o,--output", "the profile to write", "PROFILE", true}), op_option()},
          run_calibrate};
}

}  // namespace ringcast::cli
