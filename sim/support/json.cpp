#include "sim/support/json.hpp"

#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "sim/support/error.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/text.hpp"

namespace ringcast {

namespace {

// Scans the text before it is parsed into a tree, and refuses repeated keys, huge objects and deep
// nesting.
class Screen final : public nlohmann::json_sax<Json> {
 public:
  explicit Screen(std::string_view place) : place_(place) {}

  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second)
      throw InputError("{}: the key {} is given twice", place_, excerpt(name));
    if (std::ssize(keys_.back()) > limits::kJsonKeys)
      throw InputError("{}: an object has more than the limit of {} keys", place_,
                       limits::kJsonKeys);
    return true;
  }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  // A syntax error is left for Json::parse to report.
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool open() {
    keys_.emplace_back();
    if (std::ssize(keys_) > limits::kNesting)
      throw InputError("{}: is nested deeper than the limit of {}", place_, limits::kNesting);
    return true;
  }
  bool close() {
    keys_.pop_back();
    return true;
  }

  std::string_view place_;
  std::vector<std::set<std::string>> keys_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view place) {
  try {
    Screen screen(place);
    Json::sax_parse(text, &screen);
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError("{}: is not valid JSON: {}", place,
                     message.substr(message.find(' ') + 1, 200));
  }
}

Json parse_python_json(std::string_view text, std::string_view place) {
  std::string strict;
  bool in_string = false;
  while (!text.empty()) {
    std::size_t length = in_string && text.front() == '\\' ? 2 : 1;
    std::string_view quote;
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (in_string || !text.starts_with(word)) continue;
      length = word.size();
      quote = "\"";
    }
    if (text.front() == '"') in_string = !in_string;
    strict.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(std::min(length, text.size()));
  }
  return parse_json(strict, place);
}

std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ringcast
