#include "sim/workload/documents.hpp"

#include <cctype>
#include <nlohmann/json.hpp>

#include "sim/support/error.hpp"
#include "sim/support/json.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/random.hpp"
#include "sim/support/text.hpp"
#include "sim/support/units.hpp"

namespace ringcast {
namespace {

constexpr std::string_view kBetweenLengths = ",; \t\n\"[]";

void push_document(Lengths& lengths, Index length) {
  if (std::ssize(lengths) == limits::kDocuments) {
    throw InputError("a pack holds more than the limit of {} documents", limits::kDocuments);
  }
  lengths.push_back(length);
}

// Runs `parse`, and puts the place and the offending text in front of its error.
template <class Parse>
auto at_place(const std::string& place, Parse parse) {
  try {
    return parse();
  } catch (const InputError& rule) {
    throw InputError("{}: {}", place, rule.what());
  }
}

Histogram::Bin parse_bin(std::string_view range, double weight) {
  const auto ends = split(range, "[](),; \t\"");
  if (ends.size() != 2) throw InputError("a bin is written [low,high)");
  const Histogram::Bin bin{parse_count(ends[0]), parse_count(ends[1]), weight};
  if (bin.shortest > bin.longest) throw InputError("a bin's low end must not pass its high end");
  if (weight < 0) throw InputError("a weight must not be negative");
  return bin;
}

std::vector<Histogram::Bin> json_bins(std::string_view text, std::string_view place) {
  std::vector<Histogram::Bin> bins;
  const Json json = parse_json(text, place);
  for (const auto& entry : json.items()) {
    bins.push_back(at_place(fmt::format("{}: {}", place, excerpt(entry.key())), [&] {
      if (!entry.value().is_number()) throw InputError("a weight must be a number");
      return parse_bin(entry.key(), entry.value().get<double>());
    }));
  }
  return bins;
}

// The cell after a bin. Where the separator is not a comma, a comma is a decimal point.
double weight_in(std::string_view rest) {
  rest.remove_prefix(std::min(rest.find_first_not_of("])\" "), rest.size()));
  const bool has_separator = rest.find_first_of(",;\t") == 0;
  const char separator = has_separator ? rest.front() : ' ';
  rest = trim(rest.substr(has_separator ? 1 : 0));
  const bool quoted = rest.starts_with('"');
  rest.remove_prefix(quoted ? 1 : 0);
  std::string cell(rest.substr(0, rest.find(quoted ? '"' : separator)));
  if (cell.empty()) throw InputError("expected \"[low, high]\",count");
  if (separator == ';' || separator == '\t') std::replace(cell.begin(), cell.end(), ',', '.');
  return parse_number(cell);
}

std::vector<Histogram::Bin> csv_bins(std::string_view text, std::string_view place) {
  std::vector<Histogram::Bin> bins;
  const auto lines = split_lines(text);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = lines[i];
    const std::size_t open = line.find('[');
    const bool is_blank = split(line, ",; \t\"").empty();
    if (is_blank || (open == std::string_view::npos && bins.empty())) continue;  // The header.
    bins.push_back(at_place(fmt::format("{}:{}: {}", place, i + 1, excerpt(line)), [&] {
      const std::size_t close = line.find_first_of("])", open);
      const double weight = weight_in(line.substr(std::min(close, line.size())));
      return parse_bin(line.substr(open, close - open), weight);
    }));
  }
  return bins;
}

}  // namespace

Lengths parse_lengths(std::string_view text) {
  Lengths lengths;
  for (const std::string_view word : split(text, kBetweenLengths)) {
    Index length = 0;
    try {
      if (word.size() == 3 && word.front() == '0') {
        throw InputError("looks like part of a number; leave out thousands separators");
      }
      length = parse_count(word);
      if (length < 1 || length > limits::kTokens) {
        throw InputError("must be from 1 to {}", limits::kTokens);
      }
    } catch (const InputError& rule) {
      throw InputError("the length {}: {}", excerpt(word), rule.what());
    }
    push_document(lengths, length);
  }
  return lengths;
}

std::vector<NumberedPack> parse_packs(std::string_view text, std::string_view place) {
  // Counted first, as reading so many would take seconds.
  Index numbers = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto is_digit = [&](std::size_t i) { return text[i] >= '0' && text[i] <= '9'; };
    numbers += is_digit(at) && (at == 0 || (!is_digit(at - 1) && text[at - 1] != '.')) ? 1 : 0;
  }
  if (numbers > limits::kTotalDocuments) {
    throw InputError("{}: holds more than the limit of {} documents", place,
                     limits::kTotalDocuments);
  }
  std::vector<NumberedPack> packs;
  const auto lines = split_lines(text);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = trim(lines[i].substr(0, lines[i].find('#')));
    const bool is_title = packs.empty() && !line.empty() &&
                          std::isalpha(static_cast<unsigned char>(line.front())) != 0;
    if (is_title) continue;
    Lengths lengths =
        at_place(fmt::format("{}:{}", place, i + 1), [&] { return parse_lengths(line); });
    if (!lengths.empty()) packs.push_back({i + 1, std::move(lengths)});
    if (std::ssize(packs) > limits::kPacks) {
      throw InputError("{}: holds more than the limit of {} packs", place, limits::kPacks);
    }
  }
  if (packs.empty()) throw InputError("{}: holds no pack; write one a line, as 4096 12288", place);
  return packs;
}

Histogram::Histogram(const std::vector<Bin>& bins) : bins_(bins) {
  double total = 0;
  for (const Bin& bin : bins) weight_through_.push_back(total += bin.weight);
  if (!(total > 0) || !std::isfinite(total)) {
    throw InputError("a histogram's weights must add up to a positive number");
  }
}

bool Histogram::is_histogram(std::string_view text) {
  return trim(text).starts_with('{') || text.find("\"[") != std::string_view::npos ||
         text.find("];") != std::string_view::npos || text.find("]\t") != std::string_view::npos;
}

Histogram Histogram::parse(std::string_view text, std::string_view place) {
  const auto bins = trim(text).starts_with('{') ? json_bins(text, place) : csv_bins(text, place);
  return at_place(std::string(place), [&] { return Histogram(bins); });
}

Lengths Histogram::fill(Index tokens, Random& random) const {
  Lengths lengths;
  while (tokens > 0) {
    const double pick = random.fraction() * weight_through_.back();
    const Bin& bin =
        bins_[std::upper_bound(weight_through_.begin(), weight_through_.end() - 1, pick) -
              weight_through_.begin()];
    push_document(lengths, std::clamp<Index>(random.between(bin.shortest, bin.longest), 1, tokens));
    tokens -= lengths.back();
  }
  return lengths;
}

std::string_view benchmark_histogram_name(Index tokens) {
  if (tokens <= Index{12} * 1024) return "pile";
  return tokens < Index{64} * 1024 ? "prolong64k" : "prolong512k";
}

Lengths draw_mixture(const Histogram& histogram, Index tokens, Random& random) {
  const Index short_part = tokens * 2 / 5;
  Lengths lengths = histogram.fill(short_part, random);
  for (const Index length : Histogram({{8192, 30720, 1}}).fill(tokens - short_part, random)) {
    push_document(lengths, length);
  }
  random.shuffle(lengths);
  return lengths;
}

Lengths draw_whole_blocks(Index tokens, Index block, Random& random) {
  Lengths lengths;
  while (tokens > 0) {
    push_document(lengths, std::min(tokens, random.between(1, 8) * block));
    tokens -= lengths.back();
  }
  return lengths;
}

}  // namespace ringcast
