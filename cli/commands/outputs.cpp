#include "cli/commands/outputs.hpp"

namespace ringcast::cli {

Option report_option() { return {"--report", "write a self-contained HTML page", "FILE.html"}; }

void write_report(const Arguments& arguments, std::string_view /*command*/,
                  const Json& /*result*/) {
  if (arguments.has("report")) throw InputError("--report is not built yet");
}

std::vector<Option> prediction_file_options() { return {}; }

void write_prediction_files(const Arguments& /*arguments*/, const Prediction& /*prediction*/) {}

}  // namespace ringcast::cli
