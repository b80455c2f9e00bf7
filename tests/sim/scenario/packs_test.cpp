#include "sim/result/prediction.hpp"
#include "sim/support/random.hpp"
#include "sim/workload/document_file.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

using Documents = std::vector<Lengths>;

Scenario with_file(const std::string& text, const std::string& more = "") {
  const ScratchFolder folder;
  return scenario_of("gpus=2 heads=2 " + more + " documents=" + folder.write("lengths", text));
}

Documents documents_of(const Scenario& scenario) {
  Documents all;
  for (const Pack& pack : scenario.packs) all.push_back(pack.documents);
  return all;
}

}  // namespace

TEST_CASE("packs are the same however they were saved") {
  const std::string text = GENERATE(
      "4096 12288\n1024 15360\n", "[[4096,12288],[1024,15360]]", "[4096, 12288]\n[1024, 15360]\n",
      "[\n [\n  4096,\n  12288\n ],\n [\n  1024,\n  15360\n ]\n]\n",
      "[(4096, 12288), (1024, 15360)]", ",lengths\n0,\"[4096, 12288]\"\n1,\"[1024, 15360]\"\n",
      "first;second\n4096;12288;\n1024;15360;\n", "4096\u00a012288\n1024\u00a015360\n",
      "$ cat packs.txt\n4096 12288 # one\n1024 15360\n");
  INFO(text);
  CHECK(documents_of(with_file(text)) == Documents{{4096, 12288}, {1024, 15360}});
}

TEST_CASE("a spoilt or ambiguous file of packs is refused with its cause") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"NaN,12288\n1024,15360\n", "lengths:1: the length NaN"},
      {"#N/A,12288\n1024,15360\n", "lengths:1: the length #N/A"},
      {"oops,12288\n1024,15360\n", "lengths:1: the length oops"},
      {"[[4096,12288],[1024,153", "cut off"},
      {"[[4096,12288],7]", "7 is outside the brackets"},
      {"12,288\n512\n4,100\n", "thousands separators"},
      {"1 4096\n2 512\n3 77\n", "counts the rows"},
      {"1,1000,30\n1001,2000,10\n", "low,high,count"},
      {"4096\n512\n", "give tokens"},
  }));
  CHECK_THROWS_WITH(with_file(text), says(cause));
}

TEST_CASE("a histogram is the same in any order of bins and columns") {
  const std::string text = GENERATE(
      R"({"[1000,2000]": 1000, "[0,1000]": 3000})", "low,high,count\n0,1000,3000\n1000,2000,1000\n",
      "Count;Max;Min\n1000;2000;1000\n3000;1000;0\n", "range,count\n0-1000,3000\n1000-2000,1000\n",
      "count,range\n3000,\"[0, 1000]\"\n1000,\"[1000, 2000]\"\n",
      "\"[0,\u00a01000]\",3000\n\"[1000,\u00a02000]\",1000\n");
  INFO(text);
  CHECK(documents_of(with_file(text, "tokens=8K")) ==
        documents_of(with_file(R"({"[0,1000]": 3000, "[1000,2000]": 1000})", "tokens=8K")));
}

TEST_CASE("a histogram's line without a bin, or with a thousands comma, is refused") {
  CHECK_THROWS_WITH(parse_document_file("[1, 9],3\nTotal,3", "h.csv"),
                    says("h.csv:2: Total,3: expected"));
  CHECK_THROWS_WITH(parse_document_file(R"("[1, 9]","30,254")", "h.csv"), says("comma"));
}

TEST_CASE("a spreadsheet's error in a row's first cell is not taken for a comment") {
  CHECK_THROWS_WITH(parse_document_file("length,count\n#DIV/0!,3\n8,1\n", "h.csv"),
                    says("h.csv:2: length = #DIV/0!"));
}

TEST_CASE("a data set is packed as trainers do") {
  const std::string text = GENERATE("6\n5\n13\n0\n4\n3\n", "length\n6\n5\n13\n4\n3\n",
                                    "id,num_tokens\na,6\nb,5\nc,13\nd,4\ne,3\n",
                                    "id,length\na,6\nb,5\nc,13\nd,4\ne,3\nTotal,31\n");
  // The stream of 31 tokens is cut every 10, and the last one is dropped.
  CHECK(documents_of(with_file(text, "tokens=10")) == Documents{{6, 4}, {1, 9}, {4, 4, 2}});
  CHECK(documents_of(with_file(text, "tokens=10 packing=in_order")) ==
        Documents{{6}, {5}, {10}, {3, 4, 3}});
  CHECK(documents_of(with_file(text, "tokens=10 packing=best_fit")) ==
        Documents{{10}, {6, 4}, {5, 3}, {3}});
}

TEST_CASE("thirty of a large data set's packs have the mean cost of all") {
  Random random(5);
  const Histogram pile = shipped_histogram("pile");
  std::string text;
  Lengths lengths;
  for (int i = 0; i < 50000; ++i)
    text += fmt::format("{}\n", lengths.emplace_back(pile.draw(random)));
  const auto mean_area = [](const Documents& packs) {
    double sum = 0;
    for (const Lengths& pack : packs) sum += area_of(pack);
    return sum / static_cast<double>(packs.size());
  };
  const Documents some = documents_of(with_file(text, "tokens=32K"));
  CHECK(some.size() == 30);
  CHECK_THAT(mean_area(some),
             near(mean_area(pack_documents(lengths, 32768, Packing::concatenate)), 0.02));
}

TEST_CASE("packs of unequal totals are each priced at their own length") {
  const std::string more = GENERATE("strategy=ring", "strategy=magi", "layout=striped", "gpus=1");
  const auto time_of = [&](const std::string& text) {
    return predict(with_file(text, more)).total.time;
  };
  const Scenario both = with_file("4096 12288\n1024 3072\n", more);
  CHECK(both.batch_tokens() == 10240);
  CHECK(both.most_batch_tokens() == 16384);
  CHECK_THAT(predict(both).total.time.count(),
             near((time_of("4096 12288") + time_of("1024 3072")).count() / 2, 0.01));
  CHECK_THROWS_WITH(with_file("4096 12288\n1024 3072\n", "tokens=8K"), says("on line 1"));
}

TEST_CASE("samples and a seed name the same packs as in format 1") {
  // calibration/held_out/h100_rehearsals.csv ran this pack.
  const Scenario scenario =
      scenario_of("gpus=8 heads=8 tokens=256K documents=prolong64k samples=1 seed=11");
  CHECK(scenario.packs.front().documents.size() == 181);
  CHECK(scenario.packs.front().documents.front() == 153);
}

}  // namespace ringcast::test
