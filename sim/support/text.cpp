#include "sim/support/text.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "sim/support/names.hpp"

namespace ringcast {
namespace {

constexpr std::size_t kExcerptLength = 60;

}  // namespace

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

std::string with_plain_spaces(std::string_view text) {
  constexpr auto kSpaces =
      name_list("\u00A0", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
                "\u2007", "\u2008", "\u2009", "\u200A", "\u202F", "\u205F", "\u3000");
  constexpr auto kInvisible =
      name_list("\u00AD", "\u200B", "\u200C", "\u200D", "\u200E", "\u200F", "\u2060", "\uFEFF");
  const auto skip = [&](std::span<const std::string_view> marks) {
    const auto found =
        std::ranges::find_if(marks, [&](std::string_view mark) { return text.starts_with(mark); });
    if (found != marks.end()) text.remove_prefix(found->size());
    return found != marks.end();
  };
  std::string plain;
  plain.reserve(text.size());
  while (!text.empty()) {
    const bool is_ascii = static_cast<unsigned char>(text[0]) < 0x80;
    if (!is_ascii && skip(kSpaces)) {
      plain += ' ';
    } else if (is_ascii || !skip(kInvisible)) {
      plain += text[0];
      text.remove_prefix(1);
    }
  }
  return plain;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  std::size_t begin = text.find_first_not_of(separators);
  while (begin != std::string_view::npos) {
    const std::size_t end = text.find_first_of(separators, begin);
    pieces.push_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find('\n', begin), text.size());
    lines.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return lines;
}

std::string canonical_name(std::string_view text) {
  std::string name = lower_case(trim(text));
  std::replace_if(
      name.begin(), name.end(), [](char letter) { return letter == '-' || letter == ' '; }, '_');
  return name;
}

std::string_view nearest_name(std::string_view text, std::span<const std::string_view> candidates) {
  const std::string name = canonical_name(text.substr(0, kExcerptLength));
  return *std::min_element(candidates.begin(), candidates.end(), [&](auto a, auto b) {
    return edit_distance(name, canonical_name(a)) < edit_distance(name, canonical_name(b));
  });
}

std::string list_words(const std::vector<std::string>& words, std::string_view last) {
  std::string list;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (i > 0) list += i + 1 < words.size() ? ", " : " " + std::string(last) + " ";
    list += words[i];
  }
  return list;
}

std::string fill_in(std::string_view text,
                    const std::function<std::string(std::string_view)>& value_of) {
  std::string filled;
  for (std::size_t open = text.find('{'); open != std::string_view::npos; open = text.find('{')) {
    filled += text.substr(0, open);
    text.remove_prefix(open + 1);
    const std::size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
    const bool is_name = end != 0 && end != std::string_view::npos && text[end] == '}';
    filled += is_name ? value_of(text.substr(0, end)) : "{";
    if (is_name) text.remove_prefix(end + 1);
  }
  return filled.append(text);
}

std::string excerpt(std::string_view text) {
  std::string shown(text.substr(0, kExcerptLength));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char letter) { return letter < ' '; }, ' ');
  return text.size() > kExcerptLength ? shown + "..." : shown;
}

}  // namespace ringcast
