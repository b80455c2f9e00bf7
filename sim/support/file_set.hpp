// Writes several files so that either all of them are replaced, or none.
#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ringcast {

// Each file is first written as a draft beside its target. The old files stay as they were until
// commit() succeeds. The destructor removes any drafts that are left.
class FileSet {
 public:
  // `stopped` is called before each file operation, which throws if it returns true.
  explicit FileSet(std::function<bool()> stopped = {}) : stopped_(std::move(stopped)) {}
  FileSet(const FileSet&) = delete;
  FileSet(FileSet&&) = delete;
  FileSet& operator=(const FileSet&) = delete;
  FileSet& operator=(FileSet&&) = delete;
  ~FileSet();

  void write(const std::filesystem::path& path, std::string_view content);
  // Removes an old file at the commit, unless this set writes a file of that name.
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
