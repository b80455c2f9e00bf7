// Reads the table that nccl-tests prints. A row is printed in three pieces, and NCCL's own log
// messages can come between them. So NCCL's text is first removed from each line, and a row then
// takes its cells from as many lines as it needs.
#include <fmt/core.h>

#include <set>
#include <utility>

#include "calibration/import/nccl_test.hpp"
#include "calibration/import/scan.hpp"
#include "sim/support/text.hpp"

namespace ringcast::nccl_tests {
namespace {

constexpr std::size_t kHalfCells = 4;  // time, algbw, busbw, and #wrong or error.
constexpr std::size_t kLongestHost = 255;

bool is_cell(std::string_view word) { return word == "N/A" || as_number(word); }

// The name that ends "... device 0 [0000:1b:00] NVIDIA H200", without any serial number after it.
std::string gpu_in(Words words) {
  const auto is_bracketed = [](std::string_view word) { return word.starts_with('['); };
  auto word = std::find_if(std::ranges::find(words, "device"), words.end(), is_bracketed);
  std::string name;
  while (word != words.end() && ++word != words.end() && !is_bracketed(*word) &&
         !word->starts_with('(') && !lower_case(*word).starts_with("serial")) {
    name.append(name.empty() ? "" : " ").append(*word);
  }
  return name;
}

class TableReader {
 public:
  explicit TableReader(const std::string& file) : file_(file) {}

  std::vector<Test> read(const Pasted& log) {
    auto command = log.commands.begin();
    for (const std::string_view line : split_lines(log.text)) {
      ++line_;
      if (command != log.commands.end() && command->line == line_) read_name((command++)->text);
      const std::size_t debug = std::min(line.find(" NCCL INFO"), line.find(" NCCL WARN"));
      std::vector<std::string_view> words = split(line.substr(0, debug), " \t");
      read_nccl_message(split(line, " \t"));
      if (debug != std::string::npos) drop_debug_prefix(words);
      if (!read_cells(words) && !read_heading(words) && debug == std::string::npos) read_name(line);
    }
    finish_test();
    return std::move(tests_);
  }

 private:
  [[nodiscard]] std::string place() const { return fmt::format("{}:{}", file_, line_); }

  void read_nccl_message(Words words) {
    for (std::size_t i = 0; i < words.size(); ++i) {
      if (words[i].starts_with("nccl-library=")) {
        if (const auto code = as_whole(words[i].substr(13))) version_ = version_from_code(*code);
      } else if (i >= 2 && words[i - 2] == "NCCL" && words[i - 1] == "version") {
        version_ = words[i].substr(0, words[i].find_first_not_of("0123456789."));
      }
    }
    // With multi-node NVLink, NCCL counts a whole rack as one node.
    const auto local = as_whole(word_after(words, "localRanks"));
    if (local && word_after(words, "MNNVL") != "1" && !test_.local_ranks) test_.local_ranks = local;
  }

  // Removes NCCL's log prefix, "host:pid:thread [device]", which may follow a cell with no space.
  void drop_debug_prefix(std::vector<std::string_view>& words) const {
    const auto prefix = std::find_if(words.rbegin(), words.rend(), [](std::string_view word) {
      return std::count(word.begin(), word.end(), ':') == 2;
    });
    if (prefix == words.rend()) return words.clear();
    const std::string_view glued = prefix->substr(0, std::min(prefix->find(':'), kLongestHost));
    words.erase(std::prev(prefix.base()), words.end());
    std::size_t host = 0;
    while (host < glued.size() && !hosts_.contains(glued.substr(host))) ++host;
    if (host == glued.size()) {
      host = glued.starts_with("N/A") ? 3 : glued.find_first_not_of("-0123456789");
    }
    if (host > 0 && !words.empty()) words.push_back(glued.substr(0, host));
  }

  bool read_cells(Words words) {
    // A scheduler's log may put more before the size, such as the time of day.
    for (std::size_t i = 0; i + 2 < words.size(); ++i) {
      const auto size = as_whole(words[i]);
      const auto count = as_whole(words[i + 1]);
      if (!size || !count || element_bytes(words[i + 2]) == 0) continue;
      finish_row();
      if (test_.place.empty()) start_test();
      row_ = Row{place(), {*size}, *count, std::string(words[i + 2])};
      words = words.subspan(i + 3);
      if (!words.empty() && !is_cell(words[0])) {
        row_->redop = words[0];
        words = words.subspan(1);
      }
      cells_.assign(words.begin(), std::find_if_not(words.begin(), words.end(), is_cell));
      return true;
    }
    if (!words.empty() && words[0].ends_with(':')) words = words.subspan(1);
    if (!row_ || words.size() < kHalfCells || !std::all_of(words.begin(), words.end(), is_cell)) {
      return false;
    }
    cells_.insert(cells_.end(), words.begin(), words.end());
    return true;
  }

  bool read_heading(Words words) {
    const auto rank = as_whole(word_after(words, "Rank"));
    const bool is_device = rank && has_word(words, "Pid");
    const bool is_columns = has_word(words, "size") && has_word(words, "busbw");
    if (has_word(words, "nThread")) {
      start_test();
    } else if (is_device || is_columns) {
      if (test_.place.empty() || has_columns_ || row_) start_test();
      is_device ? read_device(*rank, words) : read_columns(words);
    } else if (has_word(words, "bounds") && has_word(words, "values")) {
      test_.failed = has_word(words, "FAILED");
    } else {
      return false;
    }
    return true;
  }

  void read_device(std::int64_t rank, Words words) {
    test_.devices.push_back({rank, as_whole(word_after(words, "Group")).value_or(0),
                             std::string(word_after(words, "on")),
                             as_whole(word_after(words, "device")).value_or(0), gpu_in(words)});
    hosts_.insert(test_.devices.back().host);
  }

  void read_columns(Words words) {
    has_columns_ = true;
    has_root_ = has_word(words, "root");
    counts_wrong_ = !has_word(words, "error");
    test_.cpu_time = has_word(words, "cputime");
    const auto first = std::find(words.begin(), words.end(), "busbw");
    const auto second = std::find(first + 1, words.end(), "busbw");
    half_ = second == words.end() ? kHalfCells : second - first;
  }

  // A heading, a script's banner or an echoed command names the test that follows it.
  void read_name(std::string_view line) {
    if (contains(line, "concluded") || contains(line, "failure")) return;
    const std::string name = program_named_in(line);
    if (!name.empty()) next_name_ = name;
  }

  void finish_row() {
    if (!row_) return;
    Row row = *std::exchange(row_, std::nullopt);
    test_.nccl_version = version_;
    std::vector<std::optional<double>> cells;
    for (const std::string& cell : cells_) cells.push_back(as_number(cell));
    if (!cells.empty() && (has_root_ || cells[0] == -1.0)) {
      row.rooted = cells[0] >= 0.0;
      cells.erase(cells.begin());
      cells_.erase(cells_.begin());
    }
    if (cells.size() < kHalfCells || !cells[0] || !cells[1] || !cells[2]) {
      test_.broken_rows.push_back(row.place);
      return;
    }
    row.time = microseconds(*cells[0]);
    row.algbw = *cells[1];
    row.busbw = *cells[2];
    // From ten seconds up, the time is printed with only two digits, so derive it from the rate.
    if (contains(cells_[0], "e") && row.algbw >= 0.1)
      row.time = row.size / Bandwidth{row.algbw * 1e9};
    const bool has_in_place = cells.size() >= half_ + kHalfCells;
    const double in_place = has_in_place ? cells[half_ + 3].value_or(-1) : 0;
    row.wrong = counts_wrong_ && (cells[3] > 0.0 || in_place > 0.0);
    row.only_out_of_place_checked = cells[3] && in_place < 0;
    test_.rows.push_back(std::move(row));
  }

  void finish_test() {
    finish_row();
    if (!test_.place.empty()) tests_.push_back(std::move(test_));
  }

  void start_test() {
    finish_test();
    test_ = Test{place(), std::exchange(next_name_, {})};
    has_columns_ = has_root_ = false;
  }

  const std::string& file_;
  std::size_t line_ = 0;
  std::vector<Test> tests_;
  Test test_;
  std::string next_name_;
  std::string version_;
  std::set<std::string, std::less<>> hosts_;
  bool has_columns_ = false;
  bool has_root_ = false;
  bool counts_wrong_ = true;  // Older logs have `error` instead: a rounding error, and rarely 0.
  std::size_t half_ = kHalfCells;
  std::optional<Row> row_;
  std::vector<std::string> cells_;
};

}  // namespace

std::vector<Test> parse_tables(const Pasted& log, const std::string& file) {
  return TableReader(file).read(log);
}

}  // namespace ringcast::nccl_tests
