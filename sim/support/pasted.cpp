// A mark is anything that was added around the data, such as a prompt or a rank's label. Some marks
// could also be data: "1024: 5" may be a rank's label or a histogram's row, and ">64K" a quotation
// or a bucket. Those are removed only if the other lines show that they are marks.
#include "sim/support/pasted.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include "sim/support/names.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr auto kNowhere = std::string_view::npos;
constexpr std::size_t kLongestMark = 200;  // The longest prompt or label.

bool starts_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

// The length of the start of `text` that has only letters, digits and the `others`.
std::size_t name_length(std::string_view text, std::string_view others) {
  const auto is_part = [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || others.find(letter) != kNowhere;
  };
  return std::ranges::find_if_not(text, is_part) - text.begin();
}

// The length of the terminal's control sequence that starts `text`; 0 if none does.
std::size_t escape_length(std::string_view text) {
  // Editors and web pages show the escape character in these ways.
  for (const std::string_view start : name_list("\x1b[", "^[[", "\uFFFD[", "\u241B[")) {
    if (!text.starts_with(start)) continue;
    const std::size_t last = text.find_first_not_of("0123456789;?", start.size());
    return last == kNowhere || text[last] == '\n' ? std::min(last, text.size()) : last + 1;
  }
  if (text.starts_with("\x1b]")) return std::min(text.find_first_of("\a\n"), text.size());
  if (text.starts_with("\x1b(B")) return 3;
  // nvidia-smi underlines its header, and a copy often loses only the escape character.
  if (text.starts_with("[4m") || text.starts_with("[0m")) return 3;
  return text[0] == '\x1b' || text[0] == '\a' ? 1 : 0;
}

// The length of mpirun's "[1,0]<stdout>:" at the start of `text`. This and the functions like it
// below return 0 if their mark is not there.
std::size_t mpi_tag_length(std::string_view text) {
  if (!text.starts_with('[')) return 0;
  const std::size_t close = 1 + name_length(text.substr(1, kLongestMark), ",@.-_");
  const std::string_view stream = text.substr(close, 10);
  return stream == "]<stdout>:" || stream == "]<stderr>:" ? close + stream.size() : 0;
}

// mpirun tags each piece that a rank writes, even inside a line. Only a line's first tag is kept.
std::string without_inline_marks(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  bool line_has_text = false;
  while (!text.empty()) {
    const bool may_be_mark = std::isalnum(static_cast<unsigned char>(text[0])) == 0;
    if (const std::size_t escape = may_be_mark ? escape_length(text) : 0) {
      text.remove_prefix(escape);
    } else if (const std::size_t tag = line_has_text ? mpi_tag_length(text) : 0) {
      text.remove_prefix(tag);
      plain += ' ';
    } else {
      line_has_text = text[0] != '\n' && (line_has_text || (text[0] != '>' && text[0] != ' '));
      plain += text[0];
      text.remove_prefix(1);
    }
  }
  return plain;
}

// The length of a timestamp such as "2025-03-01T10:00:00.123Z ", as kubectl and CI services add.
std::size_t timestamp_length(std::string_view line) {
  const std::size_t end = line.find_first_not_of("0123456789-T:.");
  const bool is_timestamp =
      end != kNowhere && end >= 19 && line[10] == 'T' && line.substr(end, 2) == "Z ";
  return is_timestamp ? end + 2 : 0;
}

// The length of a label that cannot be data: "[1,0]<stdout>:", "[rank0]:", "[pod/a/b] " or "(Worker
// pid=7) ".
std::size_t certain_label_length(std::string_view line) {
  if (const std::size_t tag = mpi_tag_length(line)) return tag;
  const std::string_view start = line.substr(0, kLongestMark);
  if (start.starts_with('[')) {
    const std::size_t close = 1 + name_length(start.substr(1), "/.-_");
    if (start.substr(close, 2) == "]:") return close + 2;
    if (start.starts_with("[pod/") && start.substr(close, 1) == "]") return close + 1;
  }
  const std::size_t close = start.starts_with('(') ? start.find(')') : kNowhere;
  return close != kNowhere && start.substr(0, close).find("pid=") != kNowhere ? close + 1 : 0;
}

// The length of srun's " 3:" or MPICH's "[3]", if a space or the line's end follows.
std::size_t rank_label_length(std::string_view line) {
  const bool bracketed = line.starts_with('[');
  const std::size_t first = bracketed ? 1 : line.find_first_not_of(' ');
  const std::size_t end = line.find_first_not_of("0123456789", first);
  if (end == kNowhere || end == first || line[end] != (bracketed ? ']' : ':')) return 0;
  return trim(line.substr(end + 1, 1)).empty() ? end + 1 : 0;
}

// The length of pdsh's "node01:", if a space or the line's end follows.
std::size_t host_label_length(std::string_view line) {
  const std::size_t end = name_length(line.substr(0, kLongestMark), "@.-_");
  return end > 0 && line.substr(end, 1) == ":" && trim(line.substr(end + 1, 1)).empty() ? end + 1
                                                                                        : 0;
}

// Whether `head` could be the part of a prompt that comes before its closing $, # or %.
bool is_prompt_head(std::string_view head, char closing) {
  // Python's environments put "(name) " first.
  while (head.starts_with('(') && head.find(')') != kNowhere) {
    head = trim(head.substr(head.find(')') + 1));
  }
  if (head.find_first_of(",;\t<=\"") != kNowhere || starts_with_digit(head)) return false;
  const std::vector<std::string_view> words = split(head, " ");
  if (closing == '$' && words.size() <= 1) return true;
  if (words.empty() || words.size() > 3 || words.back().ends_with(':')) return false;
  return std::ranges::any_of(name_list("@", ":~", ":/", "sh-"), [&](std::string_view sign) {
    return words[0].find(sign) != kNowhere;
  });
}

// Where the command starts in a trimmed line; npos if the line is not a command.
std::size_t command_start(std::string_view line) {
  // A line with an unpaired quote is part of a CSV cell that spans lines, and not a command.
  if (line.empty() || starts_with_digit(line) || std::ranges::count(line, '"') % 2 == 1) {
    return kNowhere;
  }
  for (const std::string_view mark : name_list("❯ ", "➜ ", "+ ", "++ ")) {
    if (line.starts_with(mark) && !starts_with_digit(line.substr(mark.size()))) return mark.size();
  }
  const std::size_t closing = line.substr(0, kLongestMark).find_first_of("$#%");
  if (closing != kNowhere && trim(line.substr(closing + 1, 1)).empty() &&
      is_prompt_head(line.substr(0, closing), line[closing])) {
    return closing + 1;
  }
  // Root's bare # prompt looks like a comment. After it, or with no prompt at all, only a known
  // program counts as a command.
  const std::size_t word = std::min(line.find_first_not_of("#%!> "), line.size());
  const bool is_known =
      std::ranges::any_of(name_list("nvidia-smi ", "scontrol show ", "cat "),
                          [&](auto program) { return line.substr(word).starts_with(program); });
  return is_known ? word : kNowhere;
}

class PastedLines {
 public:
  explicit PastedLines(std::string_view text) : lines_(split_lines(text)) {}

  void remove_quote_marks() {
    const auto is_quoted = [](std::string_view line) { return trim(line).starts_with('>'); };
    const auto quoted = std::ranges::count_if(lines_, is_quoted);
    if (quoted < 2 && quoted < filled()) return;
    for (std::string_view& line : lines_) {
      while (is_quoted(line)) {
        line.remove_prefix(line.find('>') + 1);
        if (line.starts_with(' ')) line.remove_prefix(1);
      }
    }
  }

  void remove_commands() {
    std::string_view prompt;
    for (std::size_t i = 0; i < lines_.size(); ++i) {
      // After a file with no final line feed, the next prompt shares its last line.
      const std::size_t glued = prompt.empty() ? kNowhere : lines_[i].find(prompt);
      const std::size_t kept = glued == kNowhere ? 0 : glued;
      const std::string_view line = trim(lines_[i].substr(kept));
      const std::size_t start = command_start(line);
      if (start == kNowhere) continue;
      if (line.substr(0, start).find('@') != kNowhere) prompt = line.substr(0, start);
      lines_[i] = lines_[i].substr(0, kept);
      std::string& command = commands_[i + 1] = trim(line.substr(start));
      while (command.ends_with('\\') && i + 1 < lines_.size()) {
        command.back() = ' ';
        command += trim(lines_[++i]);
        lines_[i] = {};
      }
    }
  }

  void remove_labels() {
    remove_each(certain_label_length);
    for (std::string_view& line : lines_) {
      const std::size_t start = line.starts_with(' ') ? 1 : 0;
      if (const std::size_t length = timestamp_length(line.substr(start)))
        line.remove_prefix(start + length);
    }
    // "name:" is a host's label if it repeats over many lines. A YAML key appears only once.
    std::ptrdiff_t repeated = 0;
    for (const auto& [host, lines] : count_each(host_label_length))
      repeated += lines > 1 ? lines : 0;
    if (2 * repeated > filled()) remove_each(host_label_length);
    // A rank's label also repeats. If each rank wrote just one line, the labels count up from 0.
    const auto ranks = count_each(rank_label_length);
    std::size_t in_turn = 0;
    while (ranks.contains(std::to_string(in_turn))) ++in_turn;
    if (in_turn == ranks.size() ||
        std::ranges::any_of(ranks, [](const auto& rank) { return rank.second > 1; })) {
      if (!ranks.empty()) remove_each(rank_label_length);
    }
    remove_each(certain_label_length);
  }

  void remove_fences() {
    const auto is_fence = [](std::string_view line) {
      const std::string_view mark = trim(line);
      return (mark.starts_with("```") && !mark.substr(3).ends_with('`')) || mark == "~~~";
    };
    bool inside = false;
    bool fenced_text = false;
    for (const std::string_view line : lines_) {
      inside = inside != is_fence(line);
      fenced_text = fenced_text || (inside && !is_fence(line) && !trim(line).empty());
    }
    // Text outside the fences is prose only if the fences pair up. Otherwise it may be the data.
    const bool has_prose = fenced_text && !inside;
    for (std::string_view& line : lines_) {
      inside = inside != is_fence(line);
      if (is_fence(line) || (has_prose && !inside && !starts_with_digit(trim(line)))) line = {};
    }
  }

  [[nodiscard]] Pasted result() const {
    Pasted pasted;
    for (const std::string_view line : lines_) pasted.text.append(line) += '\n';
    for (const auto& [line, command] : commands_) pasted.commands.push_back({line, command});
    for (const auto& [line, label] : labels_) pasted.labels.push_back({line, label});
    return pasted;
  }

 private:
  using LabelLength = std::size_t (*)(std::string_view);

  [[nodiscard]] std::ptrdiff_t filled() const {
    return std::ranges::count_if(lines_, [](std::string_view line) { return !trim(line).empty(); });
  }

  static std::string_view name_in(std::string_view label) {
    label = label.substr(0, label.find("<std"));
    label.remove_prefix(std::min(label.find_first_not_of(" [("), label.size()));
    return label.substr(0, label.find_last_not_of("]):") + 1);
  }

  // Counts, for each label, the lines that have text after it.
  [[nodiscard]] std::map<std::string_view, int> count_each(LabelLength length_of) const {
    std::map<std::string_view, int> lines;
    for (const std::string_view line : lines_) {
      const std::size_t length = length_of(line);
      if (length > 0 && !trim(line.substr(length)).empty())
        ++lines[name_in(line.substr(0, length))];
    }
    return lines;
  }

  void remove_each(LabelLength length_of) {
    for (std::size_t i = 0; i < lines_.size(); ++i) {
      const std::size_t length = length_of(lines_[i]);
      if (length == 0) continue;
      std::string& label = labels_[i + 1];
      label.append(label.empty() ? "" : " ").append(name_in(lines_[i].substr(0, length)));
      // torchrun and Open MPI 4 add no space, so one that follows is the line's own indent.
      const bool adds_space = length_of != certain_label_length;
      lines_[i].remove_prefix(length + (adds_space && lines_[i].substr(length, 1) == " " ? 1 : 0));
    }
  }

  std::vector<std::string_view> lines_;
  std::map<std::size_t, std::string> commands_;  // By line number, as are the labels.
  std::map<std::size_t, std::string> labels_;
};

}  // namespace

Pasted strip_pasting(std::string_view text) {
  const std::string plain = without_inline_marks(with_plain_spaces(text));
  PastedLines lines(plain);
  lines.remove_quote_marks();
  lines.remove_commands();
  lines.remove_labels();
  // A job's script may echo its commands, which then get labels too.
  lines.remove_commands();
  lines.remove_fences();
  return lines.result();
}

}  // namespace ringcast
