// Hidden unless asked for: .ci/steps/imports points RINGCAST_NCCL_LOGS at a folder of real logs,
// whose index.csv says what each one holds.
#include <cstdlib>
#include <set>

#include "calibration/import/nccl_log.hpp"
#include "sim/support/csv.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {

TEST_CASE("Real nccl-tests logs agree with their index", "[.real_logs]") {
  const char* variable = std::getenv("RINGCAST_NCCL_LOGS");
  REQUIRE(variable != nullptr);
  const std::filesystem::path folder = variable;
  const auto index = parse_csv(read_text(folder / "index.csv"), "index.csv", "file");
  REQUIRE_FALSE(index.empty());
  for (const Settings& truth : index) {
    const std::filesystem::path path = folder / truth.find("file")->text;
    INFO(path);
    const std::string text = read_text(path);
    CHECK(is_nccl_log(text));
    Measurements read;
    CHECK_NOTHROW(parse_nccl_log(text, path, {}, read));

    std::set<std::string_view> expected;
    for (const std::string_view name : split(truth.find("collective")->text, ";")) {
      if (std::ranges::count(names_of(CollectiveKind{}), name) > 0) expected.insert(name);
    }
    const std::int64_t per_node = *truth.count("gpus_per_node", 1, 72);
    const bool is_overruled = !read.notes.empty() && read.notes[0].ends_with("what was used");
    std::set<std::string_view> found;
    for (const CollectiveMeasurement& row : read.collectives) {
      if (!found.insert(name_of(row.kind)).second) continue;
      // The index goes by the Rank lines, which the reader overrules only with a note.
      CHECK((row.keys.count("gpus", 1, 65536) == per_node * *truth.count("nodes", 1, 65536)) !=
            is_overruled);
      const bool lists_ranks = text.find(" Rank ") != std::string::npos;
      CHECK(row.keys.count("gpus_per_node", 1, 72).value_or(0) == (lists_ranks ? per_node : 0));
      if (const Setting* version = row.keys.find("nccl_version")) {
        CHECK(version->text == truth.find("nccl_version")->text);
      }
    }
    CHECK(found == expected);
    for (const std::string& note : read.notes) {
      if (note.ends_with("does not model it")) continue;
      fmt::print("{}\n", note);
      CHECK((is_overruled || note.ends_with("failed validation")));
    }
  }
}

}  // namespace ringcast::test
