#include "sim/support/files.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "sim/support/error.hpp"
#include "sim/support/limits.hpp"

namespace ringcast {
namespace {

namespace fs = std::filesystem;

struct Closer {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, Closer>;

std::string last_error() { return std::generic_category().message(errno); }

bool write_all(const File& file, std::string_view content) {
  return file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
         std::fflush(file.get()) == 0;
}

}  // namespace

std::string read_text(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    text.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ssize(text) > limits::kFileBytes) {
      throw InputError("{}: is larger than the limit of {} MiB", path.string(),
                       limits::kFileBytes >> 20);
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw InputError("{}: cannot be read: {}", path.string(), last_error());
  }
  if (text.find('\0') != std::string::npos) {
    throw InputError("{}: is UTF-16 or binary; save it as UTF-8 text", path.string());
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
  }
  std::erase(text, '\r');
  return text;
}

void write_whole(const fs::path& path, std::string_view content) {
  std::error_code ignored;
  const auto failure = [&](const std::string& cause) {
    return InputError("{}: cannot be written: {}", path.string(), cause);
  };
  // Renaming over a pipe or /dev/stdout would replace it, and they hold nothing to lose.
  if (fs::is_other(path, ignored)) {
    if (!write_all(File(std::fopen(path.c_str(), "wb")), content)) throw failure(last_error());
    return;
  }
  const fs::path target = fs::exists(path, ignored) ? fs::canonical(path) : path;
  const fs::path draft = fmt::format("{}.{}.part", target.string(), getpid());
  const File file(std::fopen(draft.c_str(), "wb"));
  if (!write_all(file, content) || fsync(fileno(file.get())) != 0 ||
      std::rename(draft.c_str(), target.c_str()) != 0) {
    const std::string cause = last_error();
    fs::remove(draft, ignored);
    throw failure(cause);
  }
}

void check_format(std::string_view place, std::int64_t format, std::int64_t newest_known) {
  if (format > newest_known) {
    throw InputError("{}: has format {}, and this ringcast reads up to format {}; upgrade ringcast",
                     place, format, newest_known);
  }
}

}  // namespace ringcast
