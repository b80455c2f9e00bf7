// The verifier and a run with numbers are two independent judges of a schedule. Whatever the
// numbers fail, the verifier must refuse. What is not even safe to run is refused by both, unrun.
#include "tests/runtime/launch.hpp"
#include "tests/runtime/mutations.hpp"

namespace ringcast::test {
namespace {

constexpr int kMostMutatedRanks = 4;
constexpr std::size_t kMutantsInOneRun = 300;

struct Mutant {
  std::string origin;
  std::string_view edit;
  std::string file;
  std::optional<std::string> refusal;
  bool passes_check = false;
};

// One that stops the whole run fails, and is found by halving.
void check_mutants(const ScratchFolder& folder, std::span<Mutant> mutants) {
  std::string arguments = "check --json";
  for (const Mutant& mutant : mutants) arguments += " --schedule " + mutant.file;
  const Finished run = run_ranks(folder, kMostMutatedRanks, arguments);
  if (!run.output.empty()) {
    const Json cases = run.json()["cases"];
    for (std::size_t i = 0; i < mutants.size(); ++i)
      mutants[i].passes_check = cases.at(i)["passed"];
  } else if (mutants.size() > 1) {
    check_mutants(folder, mutants.first(mutants.size() / 2));
    check_mutants(folder, mutants.subspan(mutants.size() / 2));
  }
}

struct Tally {
  int unsafe = 0;
  int both_refuse = 0;
  int verifier_alone_refuses = 0;
  int both_pass = 0;
};

Tally judge_mutants(std::uint64_t seed, int count) {
  std::vector<Settings> origins = offered_cases(seed);
  std::erase_if(origins, [](const Settings& origin) {
    return resolve(origin).machine.gpus > kMostMutatedRanks;
  });
  Random random(seed);
  const ScratchFolder folder;
  std::map<std::string_view, Tally> tallies;
  std::vector<Mutant> mutants;
  for (int drawn = 0; drawn < count; ++drawn) {
    const Settings origin = one_of(random, origins);
    Mutator mutator(editable_schedule(origin), random);
    const std::string_view edit = mutator.mutate();
    const std::optional<std::string> refusal = refusal_of(mutator.file(), Proof::attention);
    if (refusal && refusal_of(mutator.file(), Proof::safety)) {
      for (const std::string_view row : {edit, {"all"}}) ++tallies[row].unsafe;
      continue;
    }
    const std::string name = fmt::format("{}.json", drawn);
    std::ignore = folder.write(name, mutator.file().dump());
    mutants.push_back({keys_text(origin), edit, name, refusal});
  }
  for (std::size_t first = 0; first < mutants.size(); first += kMutantsInOneRun) {
    check_mutants(folder, std::span(mutants).subspan(
                              first, std::min(kMutantsInOneRun, mutants.size() - first)));
  }
  for (const Mutant& mutant : mutants) {
    CAPTURE(mutant.origin, mutant.edit, mutant.file);
    CHECK((mutant.refusal || mutant.passes_check));
    for (const std::string_view row : {mutant.edit, {"all"}}) {
      Tally& tally = tallies[row];
      if (mutant.refusal)
        ++(mutant.passes_check ? tally.verifier_alone_refuses : tally.both_refuse);
      if (!mutant.refusal && mutant.passes_check) ++tally.both_pass;
    }
  }
  fmt::print("mutation    unsafe  both refuse  verifier alone refuses  both pass\n");
  for (const auto& [edit, tally] : tallies) {
    fmt::print("{:10} {:7} {:12} {:23} {:10}\n", edit, tally.unsafe, tally.both_refuse,
               tally.verifier_alone_refuses, tally.both_pass);
  }
  return tallies["all"];
}

}  // namespace

TEST_CASE("every mutation that fails the check is refused by the verifier") {
  const Tally tally = judge_mutants(1, 200);
  CHECK(tally.both_refuse >= 25);
  CHECK(tally.both_pass >= 5);
}

TEST_CASE("many more mutations", "[.mutations]") {
  CHECK(judge_mutants(2, 3000).both_refuse >= 400);
}

}  // namespace ringcast::test
