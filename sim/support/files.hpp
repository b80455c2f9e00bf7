// Reads and writes whole files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ringcast {

// Reads a UTF-8 text file, removes its byte-order mark, and turns its line endings into line feeds.
std::string read_text(const std::filesystem::path& path);

// Replaces `path` atomically, so that an interrupt or a full disk leaves the old file as it was.
void write_whole(const std::filesystem::path& path, std::string_view content);

// Refuses a file that a later release wrote.
void check_format(std::string_view place, std::int64_t format, std::int64_t newest_known);

}  // namespace ringcast
