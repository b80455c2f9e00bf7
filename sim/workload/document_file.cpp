#include "sim/workload/document_file.hpp"

#include <cctype>

#include "sim/support/csv.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/pasted.hpp"
#include "sim/support/text.hpp"
#include "sim/support/units.hpp"
#include "sim/workload/histogram_file.hpp"

namespace ringcast {
namespace {

constexpr std::string_view kBetweenLengths = ",; \t\n\"[]()";
constexpr std::string_view kDigitsOfALength = "0123456789";

Index parse_length(std::string_view word, Index least) {
  try {
    if (word.size() == 3 && word.front() == '0') {
      throw InputError("looks like part of a number; leave out thousands separators");
    }
    const Index length = parse_count(word);
    if (length < least || length > limits::kTokens) {
      throw InputError("must be from 1 to {}", limits::kTokens);
    }
    return length;
  } catch (const InputError& rule) {
    throw InputError("the length {}: {}", excerpt(word), rule.what());
  }
}

bool is_numeral(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789.kKmM\"") == std::string_view::npos &&
         word.find_first_of(kDigitsOfALength) != std::string_view::npos;
}

// Whether the line is a title, rather than a pack whose first cell is malformed.
bool is_title(std::string_view line) {
  const auto words = split(line, kBetweenLengths);
  if (words.empty() || std::isdigit(static_cast<unsigned char>(words[0][0])) != 0 ||
      words[0][0] == '-' || std::any_of(words.begin(), words.end(), is_missing_value)) {
    return false;
  }
  const auto cells = split(line, ",;\t");
  const auto numerals = std::count_if(words.begin(), words.end(), is_numeral);
  return 2 * numerals <= std::ssize(words) &&
         std::none_of(cells.begin(), cells.end(), [](auto cell) { return is_numeral(trim(cell)); });
}

// The text of one pack, or of one length.
struct Entry {
  std::size_t line;
  std::string_view text;
};

// Blanks out comments and titles, so that the rest keeps its line numbers.
void blank_prose(std::string& text, const std::string& place, std::vector<std::string>& notes) {
  bool above_lengths = true;
  std::size_t number = 0;
  for (const std::string_view line : split_lines(text)) {
    ++number;
    const auto begin = text.begin() + (line.data() - text.data());
    std::size_t kept = std::min(line.find('#'), line.size());
    if (kept < line.size() && is_missing_value(split(line.substr(kept), kBetweenLengths).front())) {
      kept = line.size();
    }
    if (above_lengths && is_title(line.substr(0, kept))) {
      const auto words = split(line.substr(0, kept), kBetweenLengths);
      if (std::any_of(words.begin(), words.end(), is_numeral)) {
        notes.push_back(fmt::format("{}:{} is read as a title, and not as a pack.", place, number));
      }
      kept = 0;
    }
    std::fill(begin + kept, begin + line.size(), ' ');
    above_lengths = above_lengths && line.find_first_not_of(kBetweenLengths) == std::string::npos;
  }
}

// Each innermost pair of brackets is a pack, however it is spread over lines.
std::vector<Entry> bracketed_entries(std::string_view text, const std::string& place) {
  std::vector<Entry> entries;
  std::size_t line = 1;
  std::size_t begin = 0;  // Of the text since the last bracket.
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    line += text[at] == '\n' ? 1 : 0;
    const bool opens = text[at] == '[' || text[at] == '(';
    if (!opens && text[at] != ']' && text[at] != ')') continue;
    const std::string_view between = text.substr(begin, at - begin);
    const bool is_innermost =
        !opens && begin > 0 && (text[begin - 1] == '[' || text[begin - 1] == '(');
    const auto words = split(between, kBetweenLengths);
    // pandas prints a row number before each pack.
    const bool is_index =
        depth == 0 && words.size() == 1 && words[0] == std::to_string(entries.size());
    if (is_innermost && !words.empty()) entries.push_back({line, between});
    if (!is_innermost && !words.empty() && !is_index) {
      throw InputError("{}:{}: {} is outside the brackets of a pack", place, line,
                       excerpt(words[0]));
    }
    depth += opens ? 1 : -1;
    begin = at + 1;
  }
  if (depth != 0 || !split(text.substr(begin), kBetweenLengths).empty()) {
    throw InputError(
        "{}:{}: the brackets do not close round the last pack; the file may be cut off", place,
        line);
  }
  return entries;
}

std::vector<Entry> entries_in(std::string_view text, const std::string& place) {
  if (text.find_first_of("[(") != std::string_view::npos) return bracketed_entries(text, place);
  std::vector<Entry> entries;
  std::size_t number = 0;
  for (const std::string_view line : split_lines(text)) {
    ++number;
    const std::size_t first = line.find_first_not_of(kBetweenLengths);
    if (first == std::string_view::npos) continue;
    entries.push_back(
        {number, line.substr(first, line.find_last_not_of(kBetweenLengths) + 1 - first)});
  }
  return entries;
}

// "12,288" or "12 288", which could also be two documents.
bool has_thousands_form(std::string_view text) {
  const std::size_t first = std::min(text.find_first_of(", "), text.size());
  if (first > 3 || (text.size() - first) % 4 != 0) return false;
  for (std::size_t at = first; at < text.size(); at += 4) {
    if (text[at] != text[first] || !is_numeral(text.substr(at + 1, 3))) return false;
  }
  return true;
}

// If the lines' totals differ, the file may not hold packs at all. Refuses three kinds of file that
// would be misread silently: lengths with thousands separators, numbered rows, and histograms.
void refuse_lookalikes(const std::vector<Entry>& entries, const std::vector<NumberedPack>& packs,
                       const std::string& place) {
  const auto all_neighbours = [&](auto holds) {
    return std::adjacent_find(packs.begin(), packs.end(), [&](const auto& a, const auto& b) {
             return !holds(a.lengths, b.lengths);
           }) == packs.end();
  };
  using Row = const Lengths&;
  if (all_neighbours([](Row a, Row b) { return total_of(a) == total_of(b); })) return;
  if (std::all_of(entries.begin(), entries.end(),
                  [](auto& e) { return has_thousands_form(e.text); })) {
    throw InputError(
        "{}: each line could be one length with thousands separators, or a pack; leave the "
        "separators out, or put \", \" between a pack's lengths",
        place);
  }
  if (all_neighbours([](Row a, Row b) { return b[0] == a[0] + 1; }) && packs[0].lengths[0] == 1) {
    throw InputError(
        "{}: the first column counts the rows; remove it, or add a header such as id,length",
        place);
  }
  if (all_neighbours([](Row a, Row b) {
        return a.size() == 3 && b.size() == 3 && (b[0] == a[1] || b[0] == a[1] + 1);
      })) {
    throw InputError("{}: looks like a histogram; add the header low,high,count", place);
  }
}

void refuse_too_many(std::string_view text, const std::string& place) {
  // Count the words before parsing, since parsing too many would take seconds.
  Index words = 0;
  bool in_word = false;
  for (const char c : text) {
    const bool is_part = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '.';
    words += is_part && !in_word ? 1 : 0;
    in_word = is_part;
  }
  if (words > limits::kTotalDocuments) {
    throw InputError("{}: holds more than the limit of {} documents", place,
                     limits::kTotalDocuments);
  }
}

// A spreadsheet's last row, which is no document.
bool is_total(const Settings& row) {
  static constexpr auto kLabels = name_list("total", "totals", "grand_total", "sum");
  return std::ranges::any_of(row.all(), [](const auto& cell) {
    return std::ranges::count(kLabels, canonical_name(cell.second.text)) > 0;
  });
}

Lengths column_of_lengths(std::string_view text, const std::string& place) {
  std::vector<Settings> rows = parse_csv(text, place, length_columns());
  if (rows.size() > 1 && is_total(rows.back()) && !is_total(rows.end()[-2])) rows.pop_back();
  Lengths lengths;
  for (const Settings& row : rows) {
    const auto column = std::find_if(length_columns().begin(), length_columns().end(),
                                     [&](std::string_view name) { return row.has(name); });
    if (column == length_columns().end()) {
      throw InputError("{}: this row has no length", row.all().begin()->second.place);
    }
    lengths.push_back(*row.count(*column, 0, limits::kTokens));
  }
  return lengths;
}

void read_entries(const std::vector<Entry>& entries, const std::string& place, DocumentFile& file) {
  const bool one_a_line =
      entries.size() > 1 && std::all_of(entries.begin(), entries.end(), [](const Entry& entry) {
        return entry.text.find_first_of(kBetweenLengths) == std::string_view::npos;
      });
  if (!one_a_line && std::ssize(entries) > limits::kPacks) {
    throw InputError("{}: holds more than the limit of {} packs", place, limits::kPacks);
  }
  for (const auto& [line, text] : entries) {
    try {
      if (one_a_line) {
        file.data_set.push_back(parse_length(text, 0));
      } else {
        file.packs.push_back({line, parse_lengths(text)});
      }
    } catch (const InputError& rule) {
      throw InputError("{}:{}: {}", place, line, rule.what());
    }
  }
  if (file.packs.size() > 1) refuse_lookalikes(entries, file.packs, place);
}

}  // namespace

Lengths parse_lengths(std::string_view text) {
  Lengths lengths;
  for (const std::string_view word : split(text, kBetweenLengths)) {
    push_document(lengths, parse_length(word, 1));
  }
  return lengths;
}

DocumentFile parse_document_file(std::string_view text, const std::string& place) {
  std::string clean = strip_pasting(text).text;
  DocumentFile file{parse_histogram(clean, place)};
  if (file.histogram) return file;
  if (has_csv_header(clean, length_columns()) && clean.find('[') == std::string::npos) {
    file.data_set = column_of_lengths(clean, place);
  } else {
    blank_prose(clean, place, file.notes);
    refuse_too_many(clean, place);
    read_entries(entries_in(clean, place), place, file);
  }
  std::erase(file.data_set, 0);  // Real data sets have empty documents.
  if (file.data_set.empty() && file.packs.empty()) {
    throw InputError("{}: holds no length; write one a line, or a pack a line, as 4096 12288",
                     place);
  }
  return file;
}

}  // namespace ringcast
