#include "sim/planning/plan.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands/commands.hpp"
#include "cli/commands/outputs.hpp"
#include "cli/commands/step_text.hpp"
#include "cli/table.hpp"
#include "sim/planning/launch.hpp"
#include "sim/support/text.hpp"

namespace ringcast::cli {
namespace {

constexpr int kPlansShown = 5;
constexpr std::size_t kRejectionsShown = 8;

std::vector<Option> planning_options() {
  return {{"--longest", "find the longest sequence that fits"},
          {"--target", "find the fewest GPUs that meet this step time, such as 20s", "TIME"},
          {"--max-gpus", "the most that --target may use (default 1024)", "N"},
          {"--headroom", "the share of memory to leave free (default 10%)", "SHARE"},
          {"--top", "how many of the fastest plans must be found (default 1)", "N"},
          {"--exhaustive", "simulate every legal split"}};
}

// The first few plans, and the first of each other strategy.
std::string plan_table(const Plan& plan, const PlanOptions& options) {
  const Search& search = plan.search;
  const Seconds best = search.plans.front().total.time;
  std::vector<Row> rows{{"", "Split", "time", "slower", "TFLOP/s", "memory", "spare", ""}};
  std::set<Strategy> shown;
  for (int i = 0; i < std::ssize(search.plans); ++i) {
    const Prediction& prediction = search.plans[i];
    const PassPrediction& total = prediction.total;
    const bool is_new = shown.insert(prediction.scenario.job.split.strategy).second;
    if (!is_new && !options.exhaustive && i >= std::max(kPlansShown, options.top)) continue;
    rows.push_back({i < search.ranked ? std::to_string(i + 1) : "-",
                    describe(prediction.scenario.job.split), describe(total.time),
                    i == 0 ? "" : percent(total.time / best - 1),
                    fmt::format("{:.1f}", to_tflops(total.rate_per_gpu)),
                    describe(total.peak_memory), describe(plan.memory_limit - total.peak_memory),
                    i > 0 && plan.is_tied(prediction) ? "tied" : ""});
  }
  std::string text = format_table(rows, 2) + "\n";
  const Prediction& first = search.plans.front();
  text += fmt::format("The first should take {} to {}; a plan inside that range is tied with it.\n",
                      describe(first.total.low_time), describe(first.total.high_time));
  if (!search.pruned.empty()) {
    text += fmt::format(
        "{} of {} legal splits were pruned by a lower bound: each takes at least {}.{}\n",
        search.pruned.size(), search.legal, describe(search.pruned.front().at_least),
        search.ranked < std::ssize(search.plans) ? " They may beat plans marked -; see --top."
                                                 : "");
  }
  text += first.bottleneck + "\n";
  for (const std::string& note : first.notes) text += "Note: " + note + "\n";
  return text;
}

std::string launch_text(const Plan& plan) {
  const Launch launch =
      launch_settings(plan.search.plans.front().scenario, plan.step ? &*plan.step : nullptr);
  std::string text = fmt::format("\nLaunch with {}\n", launch.framework);
  for (const std::string& variable : launch.environment) text += "  export " + variable + "\n";
  for (const std::string& line : launch.settings) text += "  " + line + "\n";
  for (const std::string& note : launch.notes) text += note + "\n";
  return text;
}

// One for each strategy first, so that many of one kind do not crowd out the rest.
std::string rejections_text(const std::vector<Rejection>& rejected) {
  std::set<Choices::value_type> strategies;
  std::vector<std::string> lines;
  auto others = lines;
  for (const auto& [choices, reason] : rejected) {
    const bool is_new = choices.empty() || strategies.insert(choices.front()).second;
    (is_new ? lines : others)
        .push_back(fmt::format("  {}{}{}\n", describe(choices), choices.empty() ? "" : "\n      ",
                               reason));
  }
  if (rejected.size() <= kRejectionsShown) lines.insert(lines.end(), others.begin(), others.end());
  std::string text = lines.empty() ? "" : "\nRejected\n";
  for (const std::string& line : lines) text += line;
  if (lines.size() < rejected.size()) {
    text += fmt::format("  and {} more, which --json lists.\n", rejected.size() - lines.size());
  }
  return text;
}

std::string plan_text(const Plan& plan, const PlanOptions& options) {
  std::string text = plan.answer.empty() ? "" : plan.answer + "\n\n";
  if (!plan.search.plans.empty()) {
    const Scenario& scenario = plan.search.plans.front().scenario;
    const Job& job = scenario.job;
    text += fmt::format(
        "{} tokens in all, {} mask, {}:{} heads of {}, one layer forward and backward\n"
        "{} x {} ({}), {} with {}; attention may use {} of each GPU\n\n",
        describe_tokens(job.mask.tokens), name_of(job.mask.kind), job.shape.heads,
        job.shape.kv_heads, job.shape.head_dim, scenario.machine.gpus,
        scenario.machine.cluster.gpu.name, scenario.machine.cluster.name,
        name_of(job.implementation), name_of(job.kernel), describe(plan.memory_limit));
    text += plan_table(plan, options);
  }
  for (const std::string& note : plan.notes) text += note + "\n";
  if (!plan.search.plans.empty()) text += launch_text(plan) + step_text(plan.step);
  return text + rejections_text(plan.search.rejected);
}

std::string run_plan(const Arguments& arguments) {
  Settings settings = arguments.settings();
  for (const Option& option : planning_options()) {
    const std::string name = option.flags.substr(2);
    if (arguments.has(name)) settings.set(name, arguments.value(name));
  }
  const PlanOptions options = PlanOptions::take_from(settings);
  const Plan plan = make_plan(settings, options);
  const Json json = to_json(plan);
  write_report(arguments, "plan", json);
  return arguments.has("json") ? json_text(json) : plan_text(plan, options);
}

}  // namespace

Command plan_command() {
  std::vector<Option> options = planning_options();
  options.insert(options.end(), {scenario_file(), report_option()});
  return {"plan", "The fastest split that fits, and how to launch it.", options, run_plan};
}

}  // namespace ringcast::cli
