#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ringcast {

// Replaces several files together. Until commit() succeeds, the old ones stay as they were, and the
// drafts beside them go when the set does.
class FileSet {
 public:
  // `stopped` is asked before each step. If it says yes, the step throws.
  explicit FileSet(std::function<bool()> stopped = {}) : stopped_(std::move(stopped)) {}
  FileSet(const FileSet&) = delete;
  FileSet(FileSet&&) = delete;
  FileSet& operator=(const FileSet&) = delete;
  FileSet& operator=(FileSet&&) = delete;
  ~FileSet();

  void write(const std::filesystem::path& path, std::string_view content);
  // An old file that must not outlast the commit, unless the set has written it anew.
  void remove_stale(const std::filesystem::path& path);
  void commit();

 private:
  struct Change {
    std::filesystem::path target;
    std::filesystem::path draft;  // Empty to remove the target.
  };

  void throw_if_stopped() const;

  std::function<bool()> stopped_;
  std::vector<Change> changes_;
  std::set<std::filesystem::path> targets_;
  std::vector<std::pair<std::filesystem::path, std::string>> streams_;
};

// The file that a write to `path` replaces: absolute, and with its symbolic links followed.
std::filesystem::path target_of(const std::filesystem::path& path);

}  // namespace ringcast
