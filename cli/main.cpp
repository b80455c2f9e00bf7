#include "cli/commands/commands.hpp"

int main(int argc, char** argv) {
  using namespace ringcast::cli;
  return run_program("ringcast", "Predicts the time and memory of context-parallel attention.",
                     {
                         predict_command(),
                         plan_command(),
                         sweep_command(),
                         replay_command(),
                         collective_command(),
                         calibrate_command(),
                         validate_command(),
                         topology_import_command(),
                     },
                     argc, argv);
}
