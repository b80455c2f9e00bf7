#include <nlohmann/json.hpp>
#include <set>

#include "sim/report/critical_path.hpp"
#include "sim/report/mask_picture.hpp"
#include "sim/report/perfetto.hpp"
#include "sim/result/prediction.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

struct ReportedJob {
  explicit ReportedJob(std::string_view text)
      : scenario(scenario_of(text)),
        topology(scenario.machine.cluster, scenario.machine.gpus),
        schedule(make_schedule(scenario.job, scenario.packs.front())) {}

  [[nodiscard]] Recording recording(std::int64_t events = 1 << 20) const {
    return record_within(scenario, topology, *schedule, events);
  }

  Scenario scenario;
  Topology topology;
  std::unique_ptr<Schedule> schedule;
};

}  // namespace

TEST_CASE("A recording agrees with the prediction, and its critical path fills each pass") {
  const ReportedJob job(
      "gpus=8 gpus_per_node=4 heads=8 tokens=32K mask=causal_document samples=1 strategy=" +
      GENERATE(as<std::string>(), "ring", "usp", "allgather", "magi", "hybrid",
               "ring implementation=transformer-engine"));
  const Prediction prediction = predict(job.scenario);
  for (const RecordedPass& pass : job.recording(GENERATE(1, 1 << 20))) {
    const PassPrediction& predicted = prediction.pass(pass.pass);
    Tick reached = 0;
    for (const PathSegment& segment : critical_path(pass)) {
      REQUIRE(segment.begin == reached);
      reached = segment.end;
    }
    CHECK(reached == to_ticks(predicted.time));
    Bytes peak;
    for (const auto& [at, bytes] : pass.recorded.at(pass.fullest_rank()).memory_over_time()) {
      peak = std::max(peak, bytes);
    }
    CHECK(peak == predicted.peak_memory);
  }
}

TEST_CASE("The critical path finds a slow GPU, even when few ranks are recorded") {
  const ReportedJob job("gpus=8 heads=8 tokens=128K strategy=ulysses slow_gpus=5:0.5");
  const Recording recording = job.recording(1);
  CHECK(recording[0].recorded.size() < 8);
  std::set<int> attending;
  for (const PathSegment& segment : critical_path(recording[0])) {
    if (segment.activity == Activity::attention) attending.insert(segment.rank);
  }
  CHECK(attending == std::set{5});
}

TEST_CASE("The mask's picture keeps its area, and shows the zigzag") {
  const ReportedJob causal("gpus=2 heads=2 tokens=1K strategy=ring");
  const MaskPicture picture = draw_mask(*causal.schedule, 4);
  CHECK(picture.owners == std::vector{0, 1, 1, 0});
  CHECK(picture.density[1] == 0);
  CHECK(picture.density[4] == 1);
  CHECK_THAT(picture.density[5], near(257.0 / 512));

  const ReportedJob packed("gpus=1 heads=2 mask=causal_document documents=100,7,593,300");
  double area = 0;
  for (const double density : draw_mask(*packed.schedule, 8).density) area += density * 125 * 125;
  CHECK_THAT(area, near((100 * 101 + 7 * 8 + 593 * 594 + 300 * 301) / 2.0));
}

TEST_CASE("A trace sets a measured operation beside its simulated one") {
  const ReportedJob job("gpus=1 heads=2 tokens=1K");
  const auto trace = [&](const std::string& row) {
    return Json::parse(perfetto_trace(
        job.scenario, *job.schedule, {},
        parse_measured_trace("rank,pass,stream,count,start_us,end_us\n" + row, "m.csv")));
  };
  const Json json = trace("0,forward,0,1,2.5,9000\n");
  std::map<std::string, Json> slices;
  for (const Json& event : json["traceEvents"]) {
    if (event["ph"] == "X") slices[event.value("cat", "") + " " + event.value("name", "")] = event;
  }
  CHECK(slices.at("measured attention")["dur"] == 8997.5);
  CHECK(slices.at("measured attention")["pid"] == slices.at("simulated attention")["pid"]);
  CHECK(slices.at("pass backward")["ts"] == 9000);
  CHECK_THROWS_WITH(trace("0,forward,3,1,0,1\n"), says("m.csv:2: this schedule has no operation"));
  CHECK_THROWS_WITH(trace("1,forward,0,1,0,1\n"), says("of rank 1"));
  CHECK_THROWS_WITH(trace("0,forward,0,1,5,1\n"), says("end_us"));
}

TEST_CASE("Ranks to trace are listed as numbers and ranges") {
  CHECK(parse_ranks("6, 0-2,1", 8) == std::vector{0, 1, 2, 6});
  CHECK_THROWS_WITH(parse_ranks(GENERATE("8", "3-1", "-1", "1-", "-", "1-2-3"), 8),
                    says("from 0 to 7"));
}

}  // namespace ringcast::test
