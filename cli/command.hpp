#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/support/output_check.hpp"
#include "sim/support/settings.hpp"

// Declares and runs commands. A command describes its arguments as data, so that only command.cpp
// has to compile CLI11.
namespace ringcast::cli {

struct Option {
  std::string flags;  // "--op", "-o,--output", or a positional argument's name.
  std::string help;
  std::string value_name;  // Empty for a switch.
  bool required = false;
  bool repeats = false;
  bool is_output = false;
  bool (*is_suffix)(std::string_view) = nullptr;  // For a set of outputs; see Output.
};

// An option that names a file to write, which is then checked before the command starts.
inline Option output(Option option) {
  option.is_output = true;
  return option;
}

class Arguments {
 public:
  // Options are named by their last flag, without its dashes.
  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  [[nodiscard]] const std::string& value(const std::string& name) const {
    return values_.at(name).front();
  }
  [[nodiscard]] std::vector<std::string> values(const std::string& name) const {
    return has(name) ? values_.at(name) : std::vector<std::string>{};
  }
  // The option as a Setting, so that a parse error names it.
  [[nodiscard]] Setting setting(const std::string& name) const { return {name, value(name)}; }

  // The keys of the `scenario` file, if one is given, overridden by those on the command line.
  [[nodiscard]] Settings settings() const;

  // Refuses outputs that cannot be written, or that would replace an input or each other.
  void check_outputs() const;

  void add(const Option& option, std::vector<std::string> values);
  void add_key(Setting setting) { keys_.add(std::move(setting)); }

 private:
  std::map<std::string, std::vector<std::string>> values_;
  std::vector<Output> outputs_;
  std::vector<Setting> inputs_;  // The values of all other options.
  Settings keys_;
  mutable std::optional<Settings> scenario_;  // Read once, as it may be a pipe.
};

struct Command {
  std::string name;  // Two words, such as "topology import", make a subcommand.
  std::string help;
  std::vector<Option> options;  // Besides --json, and the scenario keys.
  // Returns what to print, so that a failure prints nothing on standard output.
  std::function<std::string(const Arguments&)> run;
  // Set by a command with several ranks, where only one must check.
  bool checks_own_outputs = false;
};

inline Option scenario_file() { return {"scenario", "a scenario file", "SCENARIO.yaml"}; }

// Parses, runs and prints. Exits with 2 for bad input, and 1 for any other failure.
int run_program(const std::string& program, const std::string& help,
                const std::vector<Command>& commands, int argc, const char* const* argv);

}  // namespace ringcast::cli
