#include "cli/commands/commands.hpp"

namespace ringcast::cli {

Command sweep_command() {
  return {"sweep", "Not built yet.", {}, [](const Arguments&) -> std::string {
            throw InputError("this command is not built yet");
          }};
}

}  // namespace ringcast::cli
