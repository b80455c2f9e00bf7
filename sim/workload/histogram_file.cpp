#include "sim/workload/histogram_file.hpp"

#include <nlohmann/json.hpp>

#include "sim/support/csv.hpp"
#include "sim/support/json.hpp"
#include "sim/support/text.hpp"
#include "sim/support/units.hpp"

namespace ringcast {
namespace {

using Bins = std::vector<Histogram::Bin>;

constexpr auto kLowColumns =
    name_list("low", "lower", "min", "start", "from", "left", "lo", "bin_start", "bin_low",
              "min_length", "min_len", "lower_bound");
constexpr auto kHighColumns =
    name_list("high", "upper", "max", "end", "to", "right", "hi", "bin_end", "bin_high",
              "max_length", "max_len", "upper_bound");
constexpr auto kRangeColumns = name_list("range", "bin", "bucket", "interval");
constexpr auto kLengthColumns =
    name_list("length", "lengths", "len", "seqlen", "seq_len", "sequence_length", "doc_len",
              "document_length", "tokens", "num_tokens", "n_tokens", "token_count");
constexpr auto kWeightColumns =
    name_list("count", "counts", "weight", "frequency", "freq", "share", "fraction", "proportion",
              "probability", "percent", "documents");

Histogram::Bin checked_bin(Index low, Index high, double weight) {
  if (low > high) throw InputError("a bin's low end must not pass its high end");
  if (weight < 0) throw InputError("a weight must not be negative");
  return {low, high, weight};
}

// "[0,32)", "0-32", or one length.
Histogram::Bin parse_bin(std::string_view range, double weight) {
  const auto ends = split(range, "[](),;- \t\"");
  if (ends.empty() || ends.size() > 2) throw InputError("a bin is written [low,high)");
  return checked_bin(parse_count(ends.front()), parse_count(ends.back()), weight);
}

Bins json_bins(std::string_view text, const std::string& place) {
  Bins bins;
  const Json json = parse_json(text, place);
  for (const auto& entry : json.items()) {
    bins.push_back(at_place(fmt::format("{}: {}", place, excerpt(entry.key())), [&] {
      if (!entry.value().is_number()) throw InputError("a weight must be a number");
      return parse_bin(entry.key(), entry.value().get<double>());
    }));
  }
  return bins;
}

// Parses the first of `cells` as a weight. After a semicolon or tab separator, a comma is a decimal
// point.
double weight_in(std::string_view cells, char separator) {
  const bool quoted = cells.starts_with('"');
  cells.remove_prefix(quoted ? 1 : 0);
  std::string cell(trim(cells.substr(0, cells.find(quoted ? '"' : separator))));
  if (cell.empty()) throw InputError("expected \"[low, high]\",count");
  if (separator == ';' || separator == '\t') std::replace(cell.begin(), cell.end(), ',', '.');
  if (cell.ends_with('%')) cell.pop_back();
  return parse_number(cell);
}

// A line with one pair of brackets, and what stands on either side of it.
struct BracketedLine {
  std::string_view inside;
  std::string_view beside;  // The cells after it or, if there are none, before it.
  char separator = ' ';
  bool weight_is_first = false;

  explicit BracketedLine(std::string_view line) {
    const std::size_t open = line.find_first_of("[(");
    const std::size_t close = line.find_first_of("])", open);
    if (close == std::string_view::npos) return;
    inside = line.substr(open + 1, close - open - 1);
    std::string_view after = line.substr(close + 1);
    after.remove_prefix(std::min(after.find_first_not_of("\" "), after.size()));
    weight_is_first = split(after, ",;\t ])").empty();
    if (weight_is_first) {
      beside = line.substr(0, line.find_last_not_of("\"[( ", open) + 1);
      if (!beside.empty() && is_separator(beside.back())) separator = beside.back();
    } else {
      if (is_separator(after.front())) separator = after.front();
      beside = after.substr(separator == ' ' ? 0 : 1);
    }
    beside = trim(beside);
  }

  [[nodiscard]] bool is_bin_and_weight() const {
    return split(inside, ",; \t").size() == 2 && beside.find_first_of("[(") == std::string::npos &&
           beside.find_first_of("0123456789") != std::string::npos && has_digit_first(inside);
  }

 private:
  static bool is_separator(char c) { return c == ',' || c == ';' || c == '\t'; }
  static bool has_digit_first(std::string_view text) {
    return trim(text).find_first_of("0123456789") == 0;
  }
};

std::optional<Bins> bracketed_bins(const std::vector<std::string_view>& lines,
                                   const std::string& place) {
  Bins bins;
  // True while the "weights" run 0, 1, 2 and so on. They are then pandas' row numbers in front of
  // two-document packs, and the file is not a histogram.
  bool counts_rows = true;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = lines[i].substr(0, lines[i].find('#'));
    if (split(line, ",; \t\"").empty()) continue;
    const BracketedLine parts(line);
    if (!parts.is_bin_and_weight() && (bins.empty() || counts_rows)) {
      if (i >= kMostTitleLines || !bins.empty()) return std::nullopt;
      continue;
    }
    bins.push_back(at_place(fmt::format("{}:{}: {}", place, i + 1, excerpt(line)), [&] {
      const double weight = weight_in(parts.beside, parts.separator);
      counts_rows =
          counts_rows && parts.weight_is_first && weight == static_cast<double>(bins.size());
      const auto ends = split(parts.inside, ",; \t");
      if (ends.size() != 2) throw InputError("a bin is written [low,high)");
      const Histogram::Bin bin{parse_count(ends.at(0)), parse_count(ends.at(1)), weight};
      return counts_rows ? bin : checked_bin(bin.shortest, bin.longest, weight);
    }));
  }
  return bins.empty() || counts_rows ? std::nullopt : std::optional(bins);
}

const Setting* find_any(const Settings& row, std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    if (const Setting* cell = row.find(name)) return cell;
  }
  return nullptr;
}

Bins table_bins(std::string_view text, const std::string& place) {
  Bins bins;
  for (const Settings& row : parse_csv(text, place, kWeightColumns)) {
    const Setting* weight = find_any(row, kWeightColumns);
    const Setting* low = find_any(row, kLowColumns);
    const Setting* high = find_any(row, kHighColumns);
    const Setting* range = find_any(row, kRangeColumns);
    if (range == nullptr) range = find_any(row, kLengthColumns);
    const std::string& line = row.all().begin()->second.place;
    if (weight == nullptr || ((low == nullptr || high == nullptr) && range == nullptr)) {
      throw InputError("{}: a histogram's row needs a count, and either low and high or a length",
                       line);
    }
    const double count = weight->parse([](std::string_view cell) { return weight_in(cell, ' '); });
    if (low == nullptr || high == nullptr) {
      bins.push_back(range->parse([&](std::string_view cell) { return parse_bin(cell, count); }));
      continue;
    }
    const Index shortest = low->parse(parse_count);
    bins.push_back(high->parse(
        [&](std::string_view cell) { return checked_bin(shortest, parse_count(cell), count); }));
  }
  return bins;
}

}  // namespace

std::span<const std::string_view> length_columns() { return kLengthColumns; }

std::optional<Histogram> parse_histogram(std::string_view text, const std::string& place) {
  std::optional<Bins> bins;
  if (trim(text).starts_with('{')) {
    bins = json_bins(text, place);
  } else if (text.find_first_of("[(") != std::string_view::npos) {
    bins = bracketed_bins(split_lines(text), place);
  }
  if (!bins && has_csv_header(text, kWeightColumns)) bins = table_bins(text, place);
  if (!bins) return std::nullopt;
  return at_place(place, [&] { return Histogram(*bins); });
}

}  // namespace ringcast
