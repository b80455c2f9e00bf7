#include "cli/commands/commands.hpp"

namespace ringcast::cli {

Command topology_import_command() {
  return {"topology import", "Not built yet.", {}, [](const Arguments&) -> std::string {
            throw InputError("this command is not built yet");
          }};
}

}  // namespace ringcast::cli
