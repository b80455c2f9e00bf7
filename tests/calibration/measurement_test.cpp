#include "calibration/measurement.hpp"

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

TEST_CASE("a bad row is refused with its place") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"pass,time_ms,kv_head\nforward,1,8",
       "m.csv:2: kv_head = 8: unknown key; the nearest is kv_heads"},
      {"pass,time_ms\nforward,0", "m.csv:2: time_ms = 0: must be from"},
      {"pass,time_ms,gpus\nforward,,8", "m.csv:2: this row needs time_ms or tflops_per_gpu"},
      {"gpus,time_ms\n8,1", "needs a pass or an op"},
      {"gpus,seconds\n8,1", "has no header line"},
  }));
  Measurements read;
  CHECK_THROWS_WITH(parse_measurements(text, "m.csv", std::nullopt, read), says(cause));
}

}  // namespace ringcast::test
