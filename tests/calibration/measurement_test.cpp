#include "calibration/data/measurement.hpp"

#include "calibration/import/measurement_file.hpp"
#include "tests/catch.hpp"

namespace ringcast::test {

TEST_CASE("a measurement file holds runs, collectives and probes, and says what it leaves out") {
  Measurements read;
  parse_measurements(R"(gpus,pass,time_ms,tflops_per_gpu,op,bytes,probe,status,shared_gpu,info_note
8,Forward,,500,,,,,,x
16,,2.5,,all_gather,1GiB,,ok,false,
1,,0.1,,,,copy,,,
8,backward,,,,,,oom,,
2,,9,,sendrecv,4096,,,true,
)",
                     "mine.csv", std::nullopt, read);
  REQUIRE((read.runs.size() == 1 && read.collectives.size() == 1 && read.probes.size() == 1));
  CHECK(read.runs[0].rate_per_gpu->value == 500e12);
  CHECK(read.runs[0].source == "mine");
  CHECK(read.collectives[0].size == mebibytes(1024));
  CHECK(read.notes.size() == 2);
}

TEST_CASE("a pasted table is read, and its columns of remarks are named as unused") {
  Measurements read;
  parse_measurements(
      "ada@box:~$ cat runs.csv\n0: Date,gpus,nodes,pass,time_ms,kernel notes,job_id\n"
      "0: 2025-03-01,16,2,forward,\u00A02.5,\"slow, rerun\",4711\n",
      "m.csv", std::nullopt, read);
  REQUIRE(read.runs.size() == 1);
  CHECK(read.runs[0].place == "m.csv:3");
  CHECK_THAT(to_ms(*read.runs[0].time), near(2.5));
  CHECK(read.notes == std::vector<std::string>{
                          "m.csv: the columns date, job_id, kernel_notes and nodes are unused."});
}

TEST_CASE("a bad row is refused with its place") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"pass,time_ms,kv_head\nforward,1,8",
       "m.csv:2: kv_head = 8: unknown key; the nearest is kv_heads"},
      {"pass,time_ms,bacth\nforward,1,8", "the nearest is batch"},
      {"pass,time_ms,batch_size\nforward,1,8", "the nearest is batch"},
      {"pass,time_ms,heads,heads_kv\nforward,1,8,2", "the nearest is kv_heads"},
      {"pass,time_ms,causal\nforward,1,false", "the nearest is mask"},
      {"pass,time_ms,gpu\nforward,1,8", "the nearest is gpus"},
      {"pass,time_ms\nforward,0", "m.csv:2: time_ms = 0: must be from"},
      {"pass,time_ms,gpus\nforward,,8", "m.csv:2: this row needs time_ms or tflops_per_gpu"},
      {"gpus,time_ms\n8,1", "needs a pass or an op"},
      {"gpus,seconds\n8,1", "has no header line"},
  }));
  Measurements read;
  CHECK_THROWS_WITH(parse_measurements(text, "m.csv", std::nullopt, read), says(cause));
}

}  // namespace ringcast::test
