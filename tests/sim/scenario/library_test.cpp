#include "sim/planning/launch.hpp"
#include "sim/result/prediction.hpp"
#include "sim/scenario/libraries.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

constexpr std::string_view kSmallRing = "heads=8 tokens=32K gpus=4 strategy=ring implementation=";

Scenario ring_under(const std::string& library) {
  return scenario_of(std::string(kSmallRing) + library);
}

Evidence library_evidence(const Scenario& scenario) {
  return judge(library_use(scenario), *scenario.machine.profile, scenario.machine.cluster.gpu);
}

}  // namespace

TEST_CASE("every shipped library loads at each of its versions") {
  for (const std::string_view name : shipped_library_names()) {
    const auto newest = shipped_library(name);
    CHECK(newest->version == newest->versions.back());
    for (const std::string& version : newest->versions) {
      const auto library = load_library(
          keys(fmt::format("implementation={} implementation_version={}", name, version)));
      CHECK(library->name == name);
      CHECK(library->versions[library->version_index] == version);
    }
  }
}

TEST_CASE("an alias leads to its library, and a slip to the nearest name") {
  CHECK(ring_under("Megatron").job.library->name == "transformer-engine");
  CHECK(ring_under("Ring_Flash_Attn").job.library->name == "ring-flash-attn");
  CHECK_THROWS_WITH(ring_under("megatrom"), says("the nearest is megatron"));
  CHECK_THROWS_WITH(ring_under("absent.yaml"), says("is not a file"));
}

TEST_CASE("a copy of a shipped file predicts the same, but has never been timed") {
  const std::string split = " strategy=usp ulysses=2";
  const Scenario shipped = ring_under("yunchang implementation_version=b93c30e" + split);
  const Scenario copy = ring_under(source_path("libraries/yunchang.yaml").string() +
                                   " implementation_version=b93c30e" + split);
  CHECK(predict(copy).total.time == predict(shipped).total.time);
  CHECK(library_evidence(shipped).basis == Basis::published);
  CHECK(library_evidence(copy).basis == Basis::assumed);
  CHECK(library_evidence(copy).gap == "never timed");
  CHECK(resolve(settings_of(copy)).job.library->name == copy.job.library->name);
}

TEST_CASE("a user's file changes its base, and borrows its costs until it has its own") {
  const ScratchFolder folder;
  const std::string file = folder.write("my.ring.yaml", R"(
base: yunchang
habits: {gradient_wire: input_type}
overrides:
  - {when: {ring: ">2"}, unless: {kernel: fa3}, habits: {merge_launches: 7}}
)");
  const Job job = ring_under(file).job;
  CHECK(job.habits().gradient_wire == GradientWire::input_type);
  CHECK(job.habits().one_communicator);
  CHECK(job.habits().merge_launches == 7);
  CHECK(ring_under(file + " gpus=2").job.habits().merge_launches == 3);
  CHECK(job.library_costs.launch_time == ring_under("yunchang").job.library_costs.launch_time);

  const std::string profile = folder.write(
      "p.json", R"({"format": 2, "parameters": {"own-my_ring.host_us": {"value": 5}}})");
  CHECK(ring_under(file + " profile=" + profile).job.library_costs.launch_time == microseconds(5));
}

TEST_CASE("a version takes the entries of the last listed one that is not after it") {
  const ScratchFolder folder;
  const std::string file = folder.write("mine.yaml", R"(
base: ring-flash-attn
title: Mine
versions: [1.9, 1.10, 2.0]
overrides:
  - {since: 1.10, before: 2.0, habits: {merge_launches: 1}}
)");
  const auto launches = [&](const std::string& version) {
    return ring_under(file + " implementation_version=" + version).job.habits().merge_launches;
  };
  CHECK(launches("1.9.5") == 3);
  CHECK(launches("1.10") == 1);
  CHECK(launches("v1.12.0+769ed77") == 1);
  CHECK(launches("2.0") == 3);
  CHECK_THROWS_WITH(launches("1.1"), says("give 1.9, 1.10 or 2.0"));
  CHECK_THROWS_WITH(launches("2.0+$(id)"), says("one word"));
  CHECK_THAT(list_words(ring_under(file + " implementation_version=2.1").notes),
             says("Mine 2.1 is modelled as 2.0"));
}

TEST_CASE("a version that was not timed is extrapolated from the one that was") {
  Scenario scenario = ring_under("ring-flash-attn");
  Profile profile;
  Conditions timed = library_use(scenario).conditions;
  timed.kinds["version"] = "0.0.1";
  profile.add_timings("ring-flash-attn", Domain::of_one_timing(timed, {}, Basis::published, "x"));
  const Evidence evidence = judge(library_use(scenario), profile, scenario.machine.cluster.gpu);
  CHECK(evidence.basis == Basis::extrapolated);
  CHECK_THAT(evidence.gap, says("timed with 0.0.1"));
}

TEST_CASE("a file's launch settings are filled in from the split, and stay text") {
  const ScratchFolder folder;
  const Launch launch = launch_settings(ring_under(folder.write("mine.yaml", R"yaml(
base: ring-flash-attn
launch:
  - framework: Mine
    words:
      balanced: [{text: "yes", when: {layout: zigzag}}, "no"]
    settings:
      - 'run({"ring": {ring}, "balanced": "{balanced}"})'
      - {text: --tp, when: {tensor_parallel: ">1"}}
    environment: ["RING={ring}", "NAME=$(it's)"]
)yaml")));
  CHECK(launch.settings == std::vector<std::string>{R"(run({"ring": 4, "balanced": "yes"}))"});
  CHECK(launch.environment == std::vector<std::string>{"RING=4", R"('NAME=$(it'\''s)')"});
}

TEST_CASE("a mistake in a library's file is refused with its line") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"habit: {}", ":2: habit = (empty): unknown key; the nearest is habits"},
      {"habits: {join_kv: true}", "the nearest is joins_kv"},
      {"habits: {compute_streams: 3}", ":2: compute_streams = 3: must be from 1 to 2"},
      {"habits: {paired: true, paired: false}", "give each key once"},
      {"habits: [paired]", "expected lines of `key: value` under habits"},
      {"overrides: [{when: {kernel: fa9}, habits: {paired: true}}]", "the nearest is fa2"},
      {"overrides: [{when: {ring: many}, habits: {paired: true}}]", ":2: ring = many"},
      {"overrides: [{when: {interleaved: true}, habits: {paired: true}}]",
       "follows from the habits"},
      {"overrides: [{since: 9.9, habits: {paired: true}}]", "since = 9.9"},
      {"offers: [{strategies: ring, masks: all, kernels: fa2}]", ":2: layouts is missing"},
      {"offers: []", "has no offers"},
      {"versions: [2.10, 2.9]", "oldest first"},
      {"launch: [{framework: x, settings: ['{rings}']}]", "the nearest is {ring}"},
      {R"(launch: [{framework: "x\e[8m"}])", "control character"},
      {"format: 2", "format"},
  }));
  const ScratchFolder folder;
  const std::string file = folder.write("mine.yaml", "base: yunchang\n" + text);
  CHECK_THROWS_WITH(ring_under(file), says("mine.yaml:") && says(message));
}

TEST_CASE("a library cannot be its own base") {
  const ScratchFolder folder;
  CHECK_THROWS_WITH(ring_under(folder.write("mine.yaml", "base: mine.yaml")),
                    says("name each other"));
}

}  // namespace ringcast::test
