// Prints what `ringcast predict SCENARIO.yaml --json` does.
#include <nlohmann/json.hpp>

#include "sim/planning/step.hpp"

int main(int argc, char** argv) {
  using namespace ringcast;
  if (argc != 2) return 2;
  const Prediction prediction = predict(resolve(read_scenario(argv[1])));
  fmt::print("{}", json_text(to_json(prediction, estimate_step(prediction))));
}
