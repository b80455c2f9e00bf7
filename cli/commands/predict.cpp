#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"
#include "cli/commands/prediction_text.hpp"

namespace ringcast::cli {

Command predict_command() {
  return {"predict",
          "Time, memory and bottleneck of one attention layer.",
          {scenario_file()},
          [](const Arguments& arguments) {
            const Prediction prediction = predict(resolve(arguments.settings()));
            return arguments.has("json") ? json_text(to_json(prediction))
                                         : prediction_text(prediction);
          }};
}

}  // namespace ringcast::cli
