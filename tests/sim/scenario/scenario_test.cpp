#include <numeric>

#include "sim/workload/documents.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {

TEST_CASE("bad input names the key, the rule and the nearest legal value") {
  const auto [text, key, cure] = GENERATE(table<std::string, std::string, std::string>({
      {"kv_head=8", "kv_head = 8: unknown key", "the nearest is kv_heads"},
      {"nic_bandwidth=400", "nic_bandwidth = 400: needs a unit", "400Gb/s"},
      {"mask=casual", "mask = casual: must be", "the nearest is causal"},
      {"tokens=20 documents=4,12", "add up to 16", "or the last length to 16"},
      {"kv_heads=7", "must divide heads (64)", "the nearest is 8"},
      {"gpus=96 ulysses=6", "ulysses = 6: must divide", "the nearest is 4"},
      {"gpus=96 strategy=ulysses", "ulysses 1, 2, 4, 8, 16 or 32", "gpus 64"},
      {"gpus=96 inner_ring=5", "must divide the ring's 12 ranks", "the nearest is 4"},
      {"kernel=fa3 mask=share_question", "kernel = fa3: runs only", "use cudnn, flex"},
      {"kernel=fa3 cluster=dgx-a100", "needs a Hopper GPU", "fa2"},
      {"implementation=longca mask=global_sliding", "mask = global_sliding", "causal_document"},
      {"kv_tokens=1K", "only on one GPU", "the nearest is 65536"},
      {"gpus=0", "gpus = 0: must be from 1", "the nearest is 1"},
      {"tokens=1e12", "tokens = 1e12: must be from 1 to", "268435456"},
      {"gpus=8192 strategy=ring", "past the limit of 4096", "at most 4096 GPUs"},
      {"mask=uniform_block keep=0", "keep = 0: must be from", "1e-06"},
      {"documents=prolong64", "is not a list of lengths", "the nearest is prolong64k"},
  }));
  CHECK_THROWS_WITH(scenario_of("heads=64 kv_heads=8 tokens=64K " + text), says(key) && says(cure));
}

TEST_CASE("the resolved keys give the same scenario again") {
  const Scenario first =
      scenario_of(GENERATE("gpus=24 heads=48 kv_heads=6 tokens=96K inner_ring=2 documents=pile "
                           "samples=3 slow_gpus=2:0.5",
                           "gpus=8 heads=4 tokens=8K mask=variable_block strategy=ring "
                           "layout=striped cluster=pcie-l20"));
  Settings again;
  for (const auto& [key, value] : first.keys) again.set(key, value);
  const Scenario second = resolve(again);
  CHECK(second.keys == first.keys);
  CHECK(second.notes.empty());
  CHECK(second.packs.back().documents == first.packs.back().documents);
}

TEST_CASE("a key without effect is noted, and a mask's own key selects it") {
  CHECK(scenario_of("heads=8 tokens=8K mask=causal window=128").notes ==
        std::vector<std::string>{"window has no effect with mask causal."});
  CHECK(scenario_of("heads=8 tokens=8K window=128").job.mask.kind ==
        MaskKind::causal_sliding_window);
}

TEST_CASE("a path is relative to the file that names it") {
  const ScratchFolder folder;
  static_cast<void>(folder.write("packs.txt", "lengths\r\n4 12\r\n\r\n8;8 # even\r\n"));
  const Scenario scenario =
      resolve(read_scenario(folder.write("job.yaml", "Heads: 2\ndocuments: packs.txt\n")));
  REQUIRE(scenario.packs.size() == 2);
  CHECK(scenario.job.mask.tokens == 16);
  CHECK(scenario.packs[1].documents == std::vector<Index>{8, 8});
}

TEST_CASE("both kinds of histogram file are sampled by weight") {
  const ScratchFolder folder;
  const std::string text = GENERATE(
      R"({"[10,10]": 0.75, "[30,30]": 0.25})",
      "range,number,share\n\"[10, 10]\",300,75\n\"[30, 30]\",100,25\n",
      "range;share\n[10, 10];0,75\n[30, 30];0,25\n", "[10, 10]\t1,5\t7\n[30, 30]\t0,5\t9\n");
  const Scenario scenario =
      scenario_of("heads=1 tokens=60000 samples=1 documents=" + folder.write("h", text));
  const std::vector<Index>& lengths = scenario.packs[0].documents;
  CHECK(std::accumulate(lengths.begin(), lengths.end(), Index{0}) == 60000);
  CHECK_THAT(static_cast<double>(lengths.size()), near(60000 / 15.0, 0.03));
}

TEST_CASE("magi's chunks are limited like a mask's blocks") {
  CHECK_THROWS_WITH(scenario_of("heads=1 tokens=256M strategy=magi chunk=1"),
                    says("chunk = 1") && says("the nearest is 64"));
}

TEST_CASE("the benchmark's mixture has about its documents and density") {
  // LongCA-bench's own 30 draws at 96 GPUs have 210 documents, and a density of 8.3%.
  const Scenario scenario =
      scenario_of("gpus=96 heads=8 tokens=768K mask=full_document samples=300");
  double documents = 0;
  double density = 0;
  for (const Pack& pack : scenario.packs) {
    documents += static_cast<double>(pack.documents.size()) / 300;
    density += Mask(scenario.job.mask, pack, 1).pairs() / (786432.0 * 786432.0) / 300;
  }
  CHECK_THAT(documents, near(210, 0.25));
  CHECK_THAT(density, near(0.083, 0.25));
}

TEST_CASE("a profile is refused for another GPU, a slip of unit or a newer format") {
  const ScratchFolder folder;
  const auto with = [&](const std::string& text) {
    return scenario_of("heads=8 tokens=8K profile=" + folder.write("p.json", text));
  };
  const std::string start = R"({"format": 1, "parameters": )";
  CHECK(with(start + R"({"fa3.forward.tail": {"value": 0.25}}})")
            .machine.profile->at("fa3.forward.tail")
            .value == 0.25);
  CHECK_THROWS_WITH(with(start + R"({"nccl.start": {"value": 1}}})"),
                    says("the nearest is nccl.start_us"));
  CHECK_THROWS_WITH(with(start + R"({"nccl.nvlink_efficiency": {"value": 0}}})"),
                    says("must be from"));
  CHECK_THROWS_WITH(with(R"({"format": 1, "extends": "a100"})"), says("fitted for a100"));
  CHECK_THROWS_WITH(with(R"({"format": 3})"), says("has format 3"));
}

}  // namespace ringcast::test
