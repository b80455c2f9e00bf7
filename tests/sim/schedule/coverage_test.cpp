#include "sim/schedule/verifier/coverage.hpp"

#include "tests/catch.hpp"
#include "tests/sim/oracle.hpp"

namespace ringcast::test {
namespace {

// Stripes that cover every token once, each cut in two, and now and then a token too short or long.
std::deque<TokenSet> nearly_all_tokens(Index tokens, Random& random) {
  std::deque<TokenSet> sets;
  const Index stride = random.between(1, 4);
  for (Index stripe = 0; stripe < stride; ++stripe) {
    const Run whole = Run{stripe, tokens, stride}.within({0, tokens});
    const Index cut = random.between(0, tokens);
    const Index slip = random.between(0, 2) == 0 ? random.between(-2, 2) * stride : 0;
    for (const Run& part : {whole.within({0, cut}), whole.within({cut + slip, tokens})}) {
      sets.emplace_back(part.count, Runs{{part.first, part.count, stride}});
    }
  }
  if (random.between(0, 5) == 0) {
    sets.emplace_back(2, Runs{Run{random.between(0, tokens - 1), 2, 3}.within({0, tokens})});
  }
  return sets;
}

}  // namespace

TEST_CASE("A sum is judged as a count of every pair would judge it") {
  const MaskKind kind = GENERATE(from_range(all_of<MaskKind>()));
  Random random(static_cast<std::uint64_t>(kind));
  std::array<int, 2> verdicts{};
  for (int trial = 0; trial < 10; ++trial) {
    const std::string text = "gpus=1 heads=1 " + random_mask_keys(kind, random);
    const Scenario scenario = scenario_of(text);
    const Mask mask(scenario.job.mask, scenario.packs.front(), 1);
    const Oracle oracle(mask);
    const Index tokens = mask.spec().tokens;
    const Declarations declarations{{}, {{"forward"}}};
    for (int draw = 0; draw < 30; ++draw) {
      verifier::Values values;
      verifier::TokenLists lists;
      verifier::Coverage coverage(mask, scenario.job.shape, declarations, values, lists);
      const Role role = draw % 2 == 0 ? Role::dq : Role::dk;
      verifier::Cell cell{verifier::Cell::Kind::tensor, role};
      std::vector<int> counts(tokens);
      const std::deque<TokenSet> sets = nearly_all_tokens(tokens, random);
      for (const TokenSet& set : sets) {
        cell.sum = values.plus(cell.sum, values.sum_of({&set, {0, 1}, {}}));
        for (const Index token : tokens_of(set.runs())) ++counts[token];
      }
      const Run own =
          Run{random.between(0, tokens - 1), random.between(1, 6), random.between(1, 7)}.within(
              {0, tokens});
      bool is_wrong = false;
      for (const Index token : tokens_of(Runs{own})) {
        for (Index other = 0; other < tokens; ++other) {
          is_wrong |= counts[other] != 1 && (role == Role::dq ? oracle.allows(token, other, 0)
                                                              : oracle.allows(other, token, 0));
        }
      }
      CAPTURE(text, draw);
      REQUIRE(coverage.judge(role, values.id_of({.cells = {cell}}), own).has_value() == is_wrong);
      ++verdicts.at(is_wrong ? 1 : 0);
    }
  }
  CHECK(std::min(verdicts[0], verdicts[1]) > 0);
}

}  // namespace ringcast::test
