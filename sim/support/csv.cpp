#include "sim/support/csv.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kLongestHeader = 4096;
constexpr auto kMissingValues = name_list("nan", "na", "n/a", "<na>", "null", "none", "inf", "#n/a",
                                          "#value!", "#ref!", "#div/0!", "#num!", "#name?");

// Reads one record, which may span lines inside quotes, and leaves `text` after it.
std::optional<std::vector<std::string>> take_record(std::string_view& text, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  std::size_t at = 0;
  for (; at < text.size() && (quoted || text[at] != '\n'); ++at) {
    if (text[at] == '"' && quoted && text.substr(at).starts_with("\"\"")) {
      cells.back() += text[at++];
    } else if (text[at] == '"' && (quoted || trim(cells.back()).empty())) {
      quoted = !quoted;
    } else if (text[at] == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += text[at];
    }
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  if (quoted) return std::nullopt;
  for (std::string& cell : cells) cell = std::string(trim(cell));
  return cells;
}

bool has_marker(const std::vector<std::string>& cells, Markers markers) {
  return std::find_first_of(cells.begin(), cells.end(), markers.begin(), markers.end(),
                            [](const std::string& cell, std::string_view marker) {
                              return cell.size() == marker.size() && canonical_name(cell) == marker;
                            }) != cells.end();
}

struct Header {
  std::vector<std::string> names;
  char separator;
};

std::optional<Header> as_header(std::string_view line, Markers markers) {
  for (const char separator : {',', ';', '\t'}) {
    std::string_view rest = line;
    std::vector<std::string> names =
        take_record(rest, separator).value_or(std::vector<std::string>{});
    for (std::string& name : names) name = canonical_name(name);
    if (names.size() > 1 && has_marker(names, markers)) {
      return Header{names, separator};
    }
  }
  return std::nullopt;
}

// "0,95" has a decimal comma. In the documents column, "4,12" is a list instead.
bool has_decimal_comma(const std::string& name, const std::string& cell) {
  const std::size_t comma = cell.find_first_not_of(kDigits);
  return name != "documents" && comma > 0 && comma != std::string::npos && cell[comma] == ',' &&
         cell.find_first_of(",.", comma + 1) == std::string::npos;
}

Settings make_row(const Header& header, std::vector<std::string>& cells, const std::string& place,
                  const std::filesystem::path& folder) {
  Settings row;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (cells[i].empty()) continue;
    if (i >= header.names.size() || header.names[i].empty()) {
      throw InputError(
          "{}: the cell {} is in column {}, which has no name; quote a value that "
          "holds the separator",
          place, excerpt(cells[i]), i + 1);
    }
    if (header.separator != ',' && has_decimal_comma(header.names[i], cells[i])) {
      cells[i][cells[i].find(',')] = '.';
    }
    if (cells[i].starts_with('\'')) cells[i].erase(0, 1);
    row.add({header.names[i], cells[i], place, folder});
  }
  return row;
}

}  // namespace

bool is_missing_value(std::string_view word) {
  return std::count(kMissingValues.begin(), kMissingValues.end(), lower_case(word)) > 0;
}

bool has_csv_header(std::string_view text, Markers markers) {
  for (std::size_t line = 0; line < kMostTitleLines && !text.empty(); ++line) {
    const std::string_view first = text.substr(0, text.find('\n'));
    if (first.size() < kLongestHeader && !trim(first).starts_with('#') && as_header(first, markers))
      return true;
    text.remove_prefix(std::min(first.size() + 1, text.size()));
  }
  return false;
}

std::vector<Settings> parse_csv(std::string_view text, const std::filesystem::path& path,
                                Markers markers) {
  std::size_t line = 0;
  std::optional<Header> header;
  for (; !header && !text.empty(); ++line) {
    const std::string_view first = text.substr(0, text.find('\n'));
    if (!trim(first).starts_with('#')) header = as_header(first, markers);
    text.remove_prefix(std::min(first.size() + 1, text.size()));
  }
  if (!header)
    throw InputError("{}: has no header line with a column named {}", path.string(),
                     list_words({markers.begin(), markers.end()}));
  std::set<std::string> seen;
  for (const std::string& name : header->names) {
    if (!name.empty() && !seen.insert(name).second) {
      throw InputError("{}:{}: the column {} is given twice", path.string(), line, excerpt(name));
    }
  }

  std::vector<Settings> rows;
  const std::filesystem::path folder = path.parent_path();
  while (!text.empty()) {
    const std::string place = fmt::format("{}:{}", path.string(), line + 1);
    const std::string_view before = text;
    auto cells = take_record(text, header->separator);
    line += std::count(before.begin(), before.end() - text.size(), '\n');
    if (!cells) throw InputError("{}: a quote is opened and never closed", place);
    const bool is_comment = cells->front().starts_with('#') && !is_missing_value(cells->front());
    if (is_comment || has_marker(*cells, markers)) continue;
    Settings row = make_row(*header, *cells, place, folder);
    if (row.all().empty()) continue;
    // A truncated last line would otherwise be read as a row with defaults, or with a shorter
    // number.
    if (cells->size() < header->names.size() && text.empty()) {
      throw InputError("{}: has {} cells, and the header has {}; the file may be cut off", place,
                       cells->size(), header->names.size());
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (std::string cell : cells) {
    const bool is_number = cell.find_first_not_of("0123456789.eE+-") == std::string::npos;
    if (!is_number && cell.find_first_of("=+-@\t\r") == 0) cell.insert(0, "'");
    if (cell.find_first_of(",\"\n\r") != std::string::npos) {
      for (std::size_t at = cell.find('"'); at != std::string::npos; at = cell.find('"', at + 2)) {
        cell.insert(at, "\"");
      }
      cell = fmt::format("\"{}\"", cell);
    }
    line += cell + ",";
  }
  if (!line.empty()) line.back() = '\n';
  return line;
}

}  // namespace ringcast
