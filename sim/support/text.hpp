#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringcast {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// Non-breaking and other Unicode spaces become plain ones, and those of no width go.
std::string with_plain_spaces(std::string_view text);

// The non-empty pieces between any of the `separators`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// Every line, empty ones too, so that an index is a line number less one.
std::vector<std::string_view> split_lines(std::string_view text);

// Lower case with underscores, so that "KV-Heads" and "kv heads" are both kv_heads.
std::string canonical_name(std::string_view text);

// The letters to add, drop or change to turn one text into the other.
std::size_t edit_distance(std::string_view a, std::string_view b);

// The candidate that needs the fewest edits to become `text`.
std::string_view nearest_name(std::string_view text, std::span<const std::string_view> candidates);

// "a, b or c", with `last` as the final joining word.
std::string list_words(const std::vector<std::string>& words, std::string_view last = "or");

// The text with each {name} replaced by its value. Other braces stay, and so do those in a value.
std::string fill_in(std::string_view text,
                    const std::function<std::string(std::string_view)>& value_of);

// The user's text cut to a length that suits an error message.
std::string excerpt(std::string_view text);

}  // namespace ringcast
