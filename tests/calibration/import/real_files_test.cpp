// Hidden unless asked for: .ci/steps/imports points these at folders of real files, in which
// index.csv says what each one holds.
#include <cstdlib>
#include <set>

#include "calibration/import/nccl_log.hpp"
#include "calibration/import/topology_import.hpp"
#include "sim/result/collective.hpp"
#include "sim/support/csv.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {

namespace {

std::filesystem::path folder_in(const char* variable) {
  const char* folder = std::getenv(variable);
  REQUIRE(folder != nullptr);
  return folder;
}

}  // namespace

TEST_CASE("Real topology files agree with their index", "[.real_topologies]") {
  const std::filesystem::path folder = folder_in("RINGCAST_TOPOLOGIES");
  const auto index = parse_csv(read_text(folder / "index.csv"), "index.csv", name_list("file"));
  REQUIRE_FALSE(index.empty());
  for (const Settings& truth : index) {
    const std::string& name = truth.find("file")->text;
    INFO(name);
    // Under another name, so that only the contents speak.
    const TopologySource source{"topology", read_text(folder / name)};
    Settings job;
    if (truth.find("notes")->text.find("lists NICs only") != std::string::npos) {
      CHECK_THROWS_WITH(import_topology({source}, job), says("lists no GPU"));
      job.set("cluster", "dgx-h100");
    }
    const ScratchFolder scratch;
    job.set("cluster", scratch.write("cluster.yaml", import_topology({source}, job).yaml));
    const Cluster cluster = resolve_machine(job).cluster;
    CHECK(cluster.gpus_per_node ==
          truth.count("gpus_per_node", 1, 72).value_or(cluster.gpus_per_node));
    // The index counts every port, and the import only those that serve the GPUs.
    if (const auto ports = truth.count("nics_per_node", 1, 64)) {
      CHECK((cluster.nics_per_node == *ports || (cluster.nics_per_node == 8 && *ports > 8)));
    }
    if (const Setting* gpu = truth.find("gpu"); gpu != nullptr && name.starts_with("nccl_")) {
      CHECK(cluster.gpu.name.ends_with(gpu->text));
    }
    job.set("gpus", std::to_string(2 * cluster.gpus_per_node));
    CHECK(predict_collective(job, {"op", "alltoall"}, {"bytes", "1MiB"}).time > Seconds(0));
  }
}

TEST_CASE("Real nccl-tests logs agree with their index", "[.real_logs]") {
  const std::filesystem::path folder = folder_in("RINGCAST_NCCL_LOGS");
  const auto index = parse_csv(read_text(folder / "index.csv"), "index.csv", name_list("file"));
  REQUIRE_FALSE(index.empty());
  for (const Settings& truth : index) {
    const std::filesystem::path path = folder / truth.find("file")->text;
    INFO(path);
    const std::string text = read_text(path);
    CHECK(is_nccl_log(text));
    Measurements read;
    CHECK_NOTHROW(parse_nccl_log(strip_pasting(text), path, {}, read));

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
