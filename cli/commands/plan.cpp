#include "cli/commands/commands.hpp"

namespace ringcast::cli {

Command plan_command() {
  return {"plan", "Not built yet.", {}, [](const Arguments&) -> std::string {
            throw InputError("this command is not built yet");
          }};
}

}  // namespace ringcast::cli
