#include "calibration/calibrate.hpp"

#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"
#include "cli/commands/measurement_files.hpp"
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
  std::string text = format_table(values) + "\n" + format_table(errors) + "\n";
  if (!calibration.undetermined.empty()) {
    text += fmt::format("The data cannot determine these, so they keep their shipped values: {}.\n",
                        list_words(calibration.undetermined, "and"));
  }
  for (const std::string& note : calibration.notes) text += note + "\n";
  return text + fmt::format("Wrote {}. Use it with --cluster {} --profile {}\n", output,
                            calibration.cluster, output);
}

std::string run_calibrate(const Arguments& arguments) {
  const std::string& output = arguments.value("output");
  const auto files = measurement_files(arguments);
  const Calibration calibration = calibrate(files, arguments.settings(), given_op(arguments));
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
