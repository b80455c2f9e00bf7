#include "sim/support/json.hpp"

#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "sim/support/error.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/text.hpp"

namespace ringcast {

Json parse_json(std::string_view text, std::string_view place) {
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > limits::kNesting) {
      throw InputError("{}: is nested deeper than the limit of {}", place, limits::kNesting);
    }
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(value.get<std::string>()).second) {
      throw InputError("{}: the key {} is given twice", place, excerpt(value.get<std::string>()));
    }
    return true;
  };
  try {
    return Json::parse(text, check);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError("{}: is not valid JSON: {}", place,
                     message.substr(message.find(' ') + 1, 200));
  }
}

std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ringcast
