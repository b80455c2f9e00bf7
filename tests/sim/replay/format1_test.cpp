// The files in format1/ were written by the release that had that format.
#include "sim/result/prediction.hpp"
#include "tests/catch.hpp"
#include "tests/edited_schedule.hpp"

namespace ringcast::test {
namespace {

Json format1_file(std::string_view name) {
  return Json::parse(read_text(source_path(fmt::format("tests/sim/replay/format1/{}.json", name))));
}

Prediction replay_of(const std::string& text) {
  const StoredSchedule stored = parse_schedule(text, "s.json");
  return predict(stored.scenario, *stored.schedule);
}

}  // namespace

TEST_CASE("A format 1 schedule is verified, and costs the same once it is stored in format 2") {
  const auto [name, pairs] = GENERATE(table<std::string, double>({
      {"ringcast-ring", 8192.0 * 8193 / 2},
      {"longca-ring", 5000.0 * 5001 / 2 + 3191.0 * 3192 / 2},
      {"yunchang-ring", 8192.0 * 8193 / 2},
      {"magi-native", 8192.0 * 8193 / 2},
      {"transformer-engine-allgather", 8192.0 * 8193 / 2},
  }));
  INFO(name);
  const StoredSchedule stored = parse_schedule(format1_file(name).dump(), "s.json");
  const Prediction old = predict(stored.scenario, *stored.schedule);
  CHECK(old.pairs_per_rank.at(0) + old.pairs_per_rank.at(1) == pairs);
  CHECK_THAT(replay_of(schedule_json(stored.scenario, *stored.schedule)).total.time.count(),
             near(old.total.time.count()));
}

TEST_CASE("A format 1 schedule takes the costs that it left to its library") {
  CHECK_THAT(replay_of(format1_file("ringcast-ring").dump()).total.time.count(),
             near(predict(scenario_of("gpus=2 heads=2 strategy=ring tokens=8K layout=striped"))
                      .total.time.count()));
}

TEST_CASE("A format 1 schedule opens even if its library does not offer its strategy") {
  Json file = format1_file("yunchang-ring");
  const Prediction offered = replay_of(file.dump());
  file["scenario"]["strategy"] = "hybrid";
  const StoredSchedule stored = parse_schedule(file.dump(), "s.json");
  CHECK(predict(stored.scenario, *stored.schedule).total.time == offered.total.time);
}

TEST_CASE("A format 1 schedule is refused if its operations are not those of its payload") {
  Json file = format1_file("ringcast-ring");
  file["scenario"]["mla_payload"] = "latent";
  CHECK_THAT(refusal_of(file, Proof::attention).value_or(""), says("write the schedule again"));
}

}  // namespace ringcast::test
