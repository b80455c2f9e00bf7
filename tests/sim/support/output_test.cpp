#include <csignal>
#include <map>

#include "cli/save_files.hpp"
#include "sim/support/output_check.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

using FolderContents = std::map<std::string, std::string>;

FolderContents contents_of(const ScratchFolder& folder) {
  FolderContents files;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path(""))) {
    files[entry.path().filename()] = read_text(entry);
  }
  return files;
}

}  // namespace

TEST_CASE("a set of files is replaced whole, or not at all") {
  const ScratchFolder folder;
  const std::string first = folder.write("first", "old");
  const std::string stale = folder.write("stale", "old");
  const FolderContents before = contents_of(folder);
  const auto fill = [&](FileSet& files) {
    files.write(first, "new");
    files.remove_stale(first);
    files.remove_stale(stale);
    files.write(folder.path("second"), "new");
  };

  SECTION("committed") {
    cli::save_files(fill);
    CHECK(contents_of(folder) == FolderContents{{"first", "new"}, {"second", "new"}});
  }
  SECTION("a later write fails") {
    const auto fail = [&](FileSet& files) {
      fill(files);
      files.write(folder.path("absent/third"), "new");
    };
    CHECK_THROWS_WITH(cli::save_files(fail), says("absent/third: cannot be written"));
    CHECK(contents_of(folder) == before);
  }
  SECTION("the last rename fails") {
    const auto lose_draft = [&](FileSet& files) {
      fill(files);
      std::filesystem::remove(folder.path(fmt::format("second.{}.part", getpid())));
    };
    CHECK_THROWS_WITH(cli::save_files(lose_draft), says("second: cannot be written"));
    CHECK(contents_of(folder) == before);
  }
  SECTION("a signal comes, and is delivered after the drafts are gone") {
    static std::atomic<int> delivered = 0;
    const auto earlier = std::signal(SIGINT, [](int /*signal*/) { ++delivered; });
    const auto interrupt = [&](FileSet& files) {
      fill(files);
      static_cast<void>(std::raise(SIGINT));
      CHECK(delivered == 0);
    };
    CHECK_THROWS_WITH(cli::save_files(interrupt), says("no file was written"));
    static_cast<void>(std::signal(SIGINT, earlier));
    CHECK(delivered == 1);
    CHECK(contents_of(folder) == before);
  }
}

TEST_CASE("a cluster that is its own base does not hang the search for inputs") {
  const ScratchFolder folder;
  const std::string cluster = folder.write("loop.yaml", "base: ./loop.yaml\n");
  CHECK_NOTHROW(
      check_outputs({{{"report", folder.write("old.html", "")}}}, {{"cluster", cluster}}));
  CHECK_THROWS_WITH(check_outputs({{{"report", cluster}}}, {{"cluster", cluster}}),
                    says("would be lost"));
}

}  // namespace ringcast::test
