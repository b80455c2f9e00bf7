#include "cli/commands/evidence_text.hpp"

#include "sim/support/text.hpp"

namespace ringcast::cli {

std::vector<Row> evidence_rows(const std::vector<Evidence>& evidence) {
  constexpr auto kLabels = name_list("Measured", "Published fit", "Extrapolated", "Assumed");
  std::vector<Row> rows;
  for (const Basis basis : all_of<Basis>()) {
    // Topics with the same gap share a line.
    std::vector<std::pair<std::string, std::vector<std::string>>> lines;
    for (const Evidence& item : evidence) {
      if (item.basis != basis) continue;
      auto line = std::find_if(lines.begin(), lines.end(),
                               [&](const auto& other) { return other.first == item.gap; });
      if (line == lines.end()) line = lines.insert(line, {item.gap, {}});
      line->second.push_back(item.topic);
    }
    std::string label(kLabels.at(static_cast<std::size_t>(basis)));
    for (const auto& [gap, topics] : lines) {
      rows.push_back(
          {std::exchange(label, ""), list_words(topics, "and") + (gap.empty() ? "" : ": " + gap)});
    }
  }
  return rows;
}

std::string range_text(Seconds low, Seconds high) {
  std::string from = describe(low);
  const std::string to = describe(high);
  const std::size_t unit = from.find(' ');
  if (to.ends_with(from.substr(unit))) from.erase(unit);
  return from + " to " + to;
}

}  // namespace ringcast::cli
