// Cleans up text that was copied from a terminal, a job's log or a message.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringcast {

// A program's output, without what terminals, launchers and messages put around it.
struct Pasted {
  struct Removed {
    std::size_t line;  // Counted from 1.
    std::string text;
  };

  std::string text;               // Removed lines are left empty, so line numbers do not change.
  std::vector<Removed> commands;  // What was typed at each shell prompt, in order.
  std::vector<Removed> labels;    // The rank or host that a launcher put before a line, in order.
};

// Removes colours, odd spaces, quote marks, code fences with the prose around them, shell prompts
// with their commands, and the labels of srun, mpirun, torchrun, pdsh, kubectl and Ray.
Pasted strip_pasting(std::string_view text);

}  // namespace ringcast
