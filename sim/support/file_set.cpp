#include "sim/support/file_set.hpp"

#include <unistd.h>

#include "sim/support/error.hpp"
#include "sim/support/stdio_file.hpp"

namespace ringcast {
namespace {

namespace fs = std::filesystem;

InputError cannot_write(const fs::path& path, const std::string& cause) {
  return InputError("{}: cannot be written: {}", path.string(), cause);
}

StdioFile written_to(const fs::path& path, std::string_view content) {
  StdioFile file(std::fopen(path.c_str(), "wb"));
  if (file && (std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() ||
               std::fflush(file.get()) != 0)) {
    return nullptr;
  }
  return file;
}

fs::path beside(const fs::path& target, std::string_view ending) {
  return fmt::format("{}.{}.{}", target.string(), getpid(), ending);
}

}  // namespace

fs::path target_of(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : target;
}

FileSet::~FileSet() {
  std::error_code ignored;
  for (const Change& change : changes_) fs::remove(change.draft, ignored);
}

void FileSet::throw_if_stopped() const {
  if (stopped_ && stopped_()) throw std::runtime_error("stopped, and no file was written");
}

void FileSet::write(const fs::path& path, std::string_view content) {
  throw_if_stopped();
  std::error_code ignored;
  // A pipe or /dev/stdout is written directly. A rename would replace it, and it has no old content
  // to protect.
  if (fs::is_other(path, ignored)) {
    streams_.emplace_back(path, content);
    return;
  }
  if (fs::is_directory(path, ignored)) throw cannot_write(path, "it is a folder");
  const fs::path target = target_of(path);
  if (!targets_.insert(target).second) throw cannot_write(path, "another output goes there");
  changes_.push_back({target, beside(target, "part")});
  const StdioFile file = written_to(changes_.back().draft, content);
  if (!file || fsync(fileno(file.get())) != 0) throw cannot_write(path, last_error());
}

void FileSet::remove_stale(const fs::path& path) {
  if (!targets_.contains(target_of(path))) changes_.push_back({path, {}});
}

void FileSet::commit() {
  for (const auto& [path, content] : streams_) {
    throw_if_stopped();
    if (!written_to(path, content)) throw cannot_write(path, last_error());
  }
  throw_if_stopped();
  std::error_code ignored;
  std::vector<Change> renamed;
  const auto rename = [&](const fs::path& from, const fs::path& to, const fs::path& shown) {
    if (std::rename(from.c_str(), to.c_str()) == 0) return renamed.push_back({to, from});
    const std::string cause = last_error();
    for (; !renamed.empty(); renamed.pop_back()) {
      fs::rename(renamed.back().target, renamed.back().draft, ignored);
    }
    throw cannot_write(shown, cause);
  };
  // Old files are set aside, to be restored if a later rename fails. The last file needs no backup.
  std::vector<fs::path> set_aside;
  for (const Change& change : changes_) {
    const auto& [target, draft] = change;
    const bool is_final = &change == &changes_.back() && !draft.empty();
    if (!is_final && fs::exists(fs::symlink_status(target, ignored))) {
      rename(target, set_aside.emplace_back(beside(target, "old")), target);
    }
    if (!draft.empty()) rename(draft, target, target);
  }
  changes_.clear();
  for (const fs::path& old : set_aside) fs::remove(old, ignored);
}

}  // namespace ringcast
