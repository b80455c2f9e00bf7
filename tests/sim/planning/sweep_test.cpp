#include "sim/planning/sweep.hpp"

#include <nlohmann/json.hpp>

#include "sim/planning/plan.hpp"
#include "sim/planning/rows.hpp"
#include "sim/planning/sensitivity.hpp"
#include "sim/support/csv.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

using Values = std::vector<std::string>;

Sweep sweep_of(const std::string& problem, const Values& varied, SweepOptions options = {}) {
  for (const std::string& text : varied) options.axes.push_back(parse_axis(text));
  return run_sweep(keys(problem), options);
}

double seconds_of(const std::string& problem) {
  return predict(scenario_of(problem)).total.time.count();
}

}  // namespace

TEST_CASE("values are lists and ranges, in the user's units") {
  CHECK(parse_axis("GPUs = 8, 16..64, 96").values == Values{"8", "16", "32", "64", "96"});
  CHECK(parse_axis("nic-bandwidth=400 Gbps..1.6Tb/s").values ==
        Values{"400 Gbps", "800 Gbps", "1600 Gbps"});
  CHECK(parse_axis("nic_bandwidth=100Gb/s..50GB/s").values ==
        Values{"100Gb/s", "200Gb/s", "400Gb/s"});
  CHECK(parse_axis("tokens=64k..1M:x4").values == Values{"64K", "256K", "1M"});
  CHECK(parse_axis("gpus=8..30:+8").values == Values{"8", "16", "24"});
  CHECK(parse_axis("keep=0.1..0.3:0.1").values == Values{"0.1", "0.2", "0.3"});
  CHECK(parse_axis("nic_latency=500ns..2us").values == Values{"500ns", "1000ns", "2000ns"});
  CHECK(parse_axis("oversubscription=1:1..4:1").values == Values{"1:1", "2:1", "4:1"});
  CHECK(parse_axis("cluster=../a.yaml,2/../b.yaml").values == Values{"../a.yaml", "2/../b.yaml"});

  CHECK_THROWS_WITH(parse_axis("gpsu=1,2"), says("the nearest is gpus"));
  CHECK_THROWS_WITH(parse_axis("gpus"), says("no values"));
  CHECK_THROWS_WITH(parse_axis("gpus=,"), says("no values"));
  CHECK_THROWS_WITH(parse_axis("gpus=8..4"), says("lower value"));
  CHECK_THROWS_WITH(parse_axis("window=0..8"), says("never reaches"));
  CHECK_THROWS_WITH(parse_axis("nic_bandwidth=100..400Gb/s"), says("needs a unit"));
  CHECK_THROWS_WITH(parse_axis("tokens=1..256M:+1"), says("limit"));
}

TEST_CASE("each point is its own prediction, or a reason") {
  const std::string problem = "heads=8 tokens_per_gpu=2K";
  std::size_t reported = 0;
  const Sweep sweep =
      sweep_of(problem, {"strategy=ulysses,ring", "gpus=2,3,4"},
               {.progress = [&](std::size_t done, std::size_t) { reported = done; }});
  REQUIRE(sweep.points.size() == 6);
  CHECK(reported == 6);
  CHECK_THAT(sweep.points[1].reason, says("must divide heads"));
  CHECK(sweep.points[4].prediction->total.time.count() ==
        seconds_of("heads=8 strategy=ring gpus=3 tokens=6K"));
  CHECK(sweep.notes.empty());

  const Json json = to_json(sweep);
  CHECK(json ==
        to_json(sweep_of(problem, {"strategy=ulysses,ring", "gpus=2,3,4"}, {.threads = 1})));
  const auto rows = parse_csv(rows_as_csv(json["rows"]), "sweep.csv", name_list("strategy"));
  REQUIRE(rows.size() == 6);
  CHECK(rows_of(sweep_of("heads=3 strategy=ulysses", {"tokens=1K"}))[0]["tokens"] == 1024);
  CHECK(rows[1].find("reason")->text == sweep.points[1].reason);
  CHECK(rows[4].number("total_ms", 0, 1e9) == json["points"][4]["total"]["time_ms"].get<double>());
}

TEST_CASE("a sweep refuses what is wrong with all of it") {
  CHECK_THROWS_WITH(sweep_of("tokens=8K", {"gpus=2,4"}), says("heads is missing"));
  CHECK_THROWS_WITH(sweep_of("heads=8", {"gpus=2", "gpus=4"}), says("twice"));
  CHECK_THROWS_WITH(sweep_of("heads=8", {"gpus=1..200:+1", "tokens=1..200:+1"}),
                    says("40000 points"));
  CHECK_THROWS_WITH(sweep_of("heads=8", {}), says("nothing is varied"));
}

TEST_CASE("a key that changes nothing is named") {
  const Sweep sweep = sweep_of("heads=8 gpus=4", {"nic_bandwidth=100Gb/s,400Gb/s", "window=8,16",
                                                  "tokens=8K,16K", "mask=causal"});
  REQUIRE(sweep.notes.size() == 2);
  CHECK_THAT(sweep.notes[0], says("nic_bandwidth had no effect. No traffic reaches the network"));
  CHECK_THAT(sweep.notes[1], says("window has no effect with mask causal"));
}

TEST_CASE("re-planning takes each point's best split") {
  const std::string problem = "heads=8 kv_heads=2 gpus=8 gpus_per_node=4 tokens=64K nic_bandwidth=";
  const Sweep sweep =
      sweep_of(problem + "1Gb/s", {"nic_bandwidth=10Gb/s,400Gb/s"}, {.replan = true});
  for (const SweepPoint& point : sweep.points) {
    CHECK(point.prediction->total.time ==
          make_plan(keys(problem + point.values[0].second), {.exhaustive = true}).time());
  }
}

TEST_CASE("re-planning says which keys it was not free to choose") {
  const Sweep sweep = sweep_of("heads=8 tokens=8K strategy=ring", {"gpus=2,4"}, {.replan = true});
  CHECK_THAT(sweep.notes.at(0), says("Only splits with strategy ring"));
}

TEST_CASE("break-even finds where a link stops mattering") {
  const std::string problem = "heads=32 kv_heads=8 gpus=16 tokens=128K strategy=ring";
  const Sweep sweep = sweep_of(problem, {}, {.break_even = "nic-bandwidth"});
  REQUIRE(sweep.break_even.size() == 1);
  REQUIRE(sweep.break_even[0].kind == BreakEven::Kind::levels_off);
  double best = HUGE_VAL;
  for (const SweepPoint& point : sweep.points)
    best = std::min(best, point.prediction->total.time.count());
  const auto at = [&](double factor) {
    const double rate = parse_bandwidth(sweep.break_even[0].value).value * factor;
    return seconds_of(fmt::format("{} nic_bandwidth={}B/s", problem, rate));
  };
  CHECK(at(1) <= best * 1.02);
  CHECK(at(0.97) > best * 1.02);

  const Sweep starved =
      sweep_of(problem, {"nic_bandwidth=1Gb/s..4Gb/s"}, {.break_even = "nic_bandwidth"});
  CHECK(starved.break_even.at(0).kind == BreakEven::Kind::still_matters);
  CHECK_THROWS_WITH(sweep_of(problem, {}, {.break_even = "tokens"}), says("two curves"));
  CHECK_THROWS_WITH(sweep_of(problem, {"gpus=2,4"}, {.break_even = "strategy"}),
                    says("break_even"));
}

TEST_CASE("break-even finds where two strategies cross") {
  // A ring hides its transfers only once a step is long, and Ulysses never does.
  const std::string problem = "heads=8 gpus=8 gpus_per_node=1 nic_bandwidth=50Gb/s";
  const Sweep sweep =
      sweep_of(problem, {"strategy=ulysses,ring", "tokens=8K..8M"}, {.break_even = "tokens"});
  const BreakEven& found = sweep.break_even.at(0);
  REQUIRE(found.kind == BreakEven::Kind::crossing);
  const auto ring_leads = [&](Index tokens) {
    const std::string sized = fmt::format("{} tokens={} strategy=", problem, tokens / 1024 * 1024);
    return seconds_of(sized + "ring") < seconds_of(sized + "ulysses");
  };
  CHECK(ring_leads(parse_count(found.value)));
  CHECK_FALSE(ring_leads(parse_count(found.value) * 95 / 100));
}

TEST_CASE("doubling a resource is the same as asking for it") {
  const std::string problem = "heads=8 gpus=16 tokens=32K strategy=ring nic_bandwidth=20Gb/s";
  const Prediction prediction = predict(scenario_of(problem));
  const Sensitivity found = find_sensitivity(prediction);
  CHECK(found.doublings.at(0).resource == "nic");
  CHECK_THAT(found.doublings[0].time.count(), near(seconds_of(problem + " nic_bandwidth=40Gb/s")));
  CHECK(found.doublings[0].gain > 0.4);
  CHECK_THAT(found.doublings.back().time.count(),
             near(seconds_of(problem + " gpu_peak=1978TFLOP/s")));

  // A flat ring leaves each node once, with all that one rank sends.
  const auto nics =
      std::find_if(found.traffic.begin(), found.traffic.end(),
                   [](const LinkGroup& group) { return group.name == "nic -> leaf"; });
  REQUIRE(nics != found.traffic.end());
  CHECK(nics->links == 16);
  REQUIRE(nics->used.size() == 2);
  CHECK(nics->used[0].bytes == prediction.total.sent);
}

}  // namespace ringcast::test
