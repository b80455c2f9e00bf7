#include <set>

#include "runtime/measure/sheet.hpp"
#include "sim/replay/schedule_json.hpp"
#include "sim/scenario/libraries.hpp"
#include "sim/support/random.hpp"
#include "tests/runtime/launch.hpp"

namespace ringcast::test {
namespace {

template <class Value>
Value one_of(Random& random, const std::vector<Value>& values) {
  return values[random.between(0, std::ssize(values) - 1)];
}

// Lengths are odd, and five tokens leave some shards empty. Nothing if the library refuses it.
std::optional<Settings> draw_case(Random& random, std::string_view library, Strategy strategy,
                                  LayoutKind layout, MaskKind mask) {
  for (int attempt = 0; attempt < 300; ++attempt) {
    const Index tokens =
        mask == MaskKind::variable_block ? 401 : one_of<Index>(random, {5, 37, 101});
    const Index first = random.between(1, tokens - 2);
    const Index second = random.between(1, tokens - first - 1);
    Settings drawn = keys(fmt::format(
        "implementation={} strategy={} layout={} mask={} tokens={} gpus={} batch={} window={} {} "
        "documents={},{},{} block={} head_dim=16 prefix=7 global_tokens=4 keep=0.5 chunk=8 "
        "rank_tokens=32 ulysses=2",
        library, name_of(strategy), name_of(layout), name_of(mask), tokens, random.between(2, 8),
        random.between(1, 2), one_of<int>(random, {1, 3, 20}),
        one_of<std::string>(random, {"heads=4 kv_heads=2", "heads=8 kv_heads=1 dtype=fp16",
                                     "heads=6 v_head_dim=8", "heads=4 tensor_parallel=2"}),
        first, second, tokens - first - second, mask == MaskKind::variable_block ? 130 : 8));
    if (strategy != Strategy::usp && strategy != Strategy::loongtrain) drawn.erase("ulysses");
    try {
      const Split split = resolve(drawn).job.split;
      if (split.ring * split.ulysses > 1) return drawn;
    } catch (const InputError&) {
    }
  }
  return std::nullopt;
}

std::vector<Settings> draw_cases(std::string_view library, Random& random) {
  std::vector<Settings> cases;
  for (const Offer& offer : shipped_library(library)->offers) {
    for (const LayoutKind layout :
         offer.layouts.empty() ? std::vector{LayoutKind::contiguous} : offer.layouts) {
      for (const MaskKind mask : offer.masks) {
        const auto drawn = draw_case(random, library, offer.strategy, layout, mask);
        INFO(library << " " << name_of(offer.strategy) << " " << name_of(mask));
        REQUIRE(drawn);
        cases.push_back(*drawn);
      }
    }
  }
  return cases;
}

}  // namespace

TEST_CASE("every strategy, layout and mask of every library computes attention") {
  Random random(1);
  std::vector<Settings> cases;
  for (const std::string_view library : shipped_library_names()) {
    for (const Settings& drawn : draw_cases(library, random)) cases.push_back(drawn);
  }
  const ScratchFolder folder;
  const std::string table = folder.write("cases.csv", runtime::sheet_text(cases));
  const Finished run = run_ranks(folder, 8, "check --json --cases cases.csv");
  INFO(run.errors.substr(run.errors.size() - std::min<std::size_t>(run.errors.size(), 1500)));
  const Json result = run.json();
  REQUIRE(result["cases"].size() == cases.size());
  std::set<int> sizes;
  for (const Json& each : result["cases"]) {
    INFO(each.dump());
    CHECK(each["passed"] == true);
    CHECK(each["errors"].size() == 4);
    sizes.insert(each["scenario"]["gpus"].get<int>());
  }
  CHECK(sizes == std::set{2, 3, 4, 5, 6, 7, 8});
  CHECK(run.status == 0);
}

TEST_CASE("a kernel takes more or fewer keys than queries") {
  const ScratchFolder folder;
  const std::string table =
      folder.write("cases.csv",
                   "mask,tokens,kv_tokens\ncausal,9,30\ncausal,30,9\nfull_sliding_window,30,21\n"
                   "causal_sliding_window,11,30\ncausal,1,1\n");
  const Finished run = run_ranks(folder, 1, "check --cases cases.csv --heads 2 --window 4");
  CHECK_THAT(run.output, says("5 of 5 passed"));
}

TEST_CASE("a stored schedule passes, and fails once it is broken") {
  const Scenario scenario = scenario_of("gpus=3 strategy=ring heads=2 head_dim=16 tokens=61");
  const std::string sound = schedule_json(scenario, *make_schedule(scenario.job, {}));
  const ScratchFolder folder;
  const auto check = [&](const std::string& text) {
    return run_ranks(folder, 3, "check --json --schedule " + folder.write("ring.json", text));
  };
  CHECK(check(sound).status == 0);

  // One gradient overwrites the sum that it should join.
  std::string broken = json_text(parse_json(sound, "the schedule"));
  const std::string adds = "\"add\": true";
  broken.replace(broken.find(adds), adds.size(), "\"add\": false");
  const Finished run = check(broken);
  INFO(run.errors);
  CHECK(run.status == 1);
  const Json errors = run.json()["cases"][0]["errors"];
  CHECK(errors["out"]["whole"] < 0.01);
  CHECK(errors["dq"]["whole"] > 0.05);
}

}  // namespace ringcast::test
