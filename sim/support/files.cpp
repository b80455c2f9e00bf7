#include "sim/support/files.hpp"

#include <array>

#include "sim/support/error.hpp"
#include "sim/support/file_set.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/stdio_file.hpp"

namespace ringcast {

std::string read_text(const std::filesystem::path& path) {
  const StdioFile file(std::fopen(path.c_str(), "rb"));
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

void write_whole(const std::filesystem::path& path, std::string_view content) {
  FileSet files;
  files.write(path, content);
  files.commit();
}

void check_format(std::string_view place, std::int64_t format, std::int64_t newest_known) {
  if (format > newest_known) {
    throw InputError("{}: has format {}, and this ringcast reads up to format {}; upgrade ringcast",
                     place, format, newest_known);
  }
}

}  // namespace ringcast
