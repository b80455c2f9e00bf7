// Parses and prints JSON, with limits that make untrusted input safe to read.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace ringcast {

using Json = nlohmann::ordered_json;

// Refuses malformed or deeply nested text and repeated keys, naming `place`.
Json parse_json(std::string_view text, std::string_view place);

// The same, for what Python's json module writes: a bare Infinity or NaN is read as a string.
Json parse_python_json(std::string_view text, std::string_view place);

// Indented, with a final line feed. Bytes that are not UTF-8 are replaced.
std::string json_text(const Json& json);

}  // namespace ringcast
