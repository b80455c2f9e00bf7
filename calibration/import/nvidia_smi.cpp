// The matrix of `nvidia-smi topo -m`. A cell says what lies between two devices: NV# (that many
// NVLinks), PIX or PXB (PCIe switches only), PHB or NODE (one NUMA node), or SYS (several).
//
// Copying from a terminal can drop a tab or break a line where it wrapped. So cells are told apart
// by their spelling, and a row takes as many lines as it needs.
#include <numeric>
#include <set>

#include "calibration/import/node_survey.hpp"
#include "calibration/import/scan.hpp"
#include "sim/support/names.hpp"
#include "sim/support/text.hpp"

namespace ringcast::topology_import {
namespace {

constexpr std::string_view kBetweenCells = " \t|";

struct Matrix {
  std::size_t gpus = 0;
  std::size_t devices = 0;     // GPUs, then NICs.
  std::size_t affinities = 0;  // How many affinity columns follow: CPU, NUMA, GPU NUMA ID.
  std::vector<std::vector<std::string>> rows;  // Only the GPUs' rows; the NICs' are not needed.
  std::set<std::string> numa_nodes;
};

std::int64_t nvlinks_in(std::string_view cell) {
  return cell.starts_with("NV") && cell.size() <= 4 ? as_whole(cell.substr(2)).value_or(0) : 0;
}

bool is_switched(std::string_view cell) { return cell == "PIX" || cell == "PXB"; }
bool is_in_numa_node(std::string_view cell) {
  return is_switched(cell) || cell == "PHB" || cell == "NODE";
}

std::string_view from_first_cell(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBetweenCells), text.size()));
}

// Removes and returns the cell that starts `text`; empty if none does.
std::string_view take_cell(std::string_view& text) {
  text = from_first_cell(text);
  std::size_t length = 0;
  for (const std::string_view path :
       name_list("X", "PIX", "PXB", "PHB", "NODE", "SYS", "SOC", "C2C")) {
    if (text.starts_with(path)) length = path.size();
  }
  // If the cell ran into the next, "NV120-31" could be NV12 and 0-31, or NV1 and 20-31. It is left
  // unread.
  const std::string_view links = text.substr(0, text.find_first_not_of("0123456789-,", 2));
  if (nvlinks_in(links) > 0) length = links.size();
  const std::string_view cell = text.substr(0, length);
  text.remove_prefix(length);
  return cell;
}

// What follows the name of this GPU, if the line starts with it.
std::optional<std::string_view> after_gpu(std::string_view line, std::size_t gpu) {
  const std::string name = fmt::format("GPU{}", gpu);
  line = from_first_cell(line);
  if (!line.starts_with(name) || line.substr(name.size()).find_first_of("0123456789:") == 0) {
    return std::nullopt;
  }
  return line.substr(name.size());
}

void read_header(std::string text, Matrix& matrix) {
  for (const std::string_view start : name_list("GPU", "NIC", "mlx", "CPU", "NUMA")) {
    for (std::size_t at = text.find(start); at != std::string::npos;
         at = text.find(start, at + 2)) {
      text.insert(at, " ");
    }
  }
  const std::vector<std::string_view> words = split(text, kBetweenCells);
  while (matrix.gpus < words.size() && words[matrix.gpus] == fmt::format("GPU{}", matrix.gpus)) {
    ++matrix.gpus;
  }
  const auto is_affinity = [](std::string_view word) { return word == "CPU" || word == "NUMA"; };
  matrix.devices = std::ranges::find_if(words, is_affinity) - words.begin();
  matrix.affinities = std::ranges::count_if(words, is_affinity);
}

// Records the GPU's NUMA node, from its NUMA affinity or else from its CPU affinity.
void read_affinity(Words cells, Matrix& matrix) {
  const bool has_both = matrix.affinities > 1 && cells.size() >= matrix.affinities;
  if (cells.empty()) return;
  const std::string_view node = has_both && cells[1] != "N/A" ? cells[1] : cells[0];
  if (node != "N/A") matrix.numa_nodes.emplace(node);
}

void read_row(std::string_view text, const std::string& place, Matrix& matrix) {
  const std::size_t gpu = matrix.rows.size();
  std::vector<std::string>& row = matrix.rows.emplace_back();
  for (std::size_t i = 0; i < matrix.devices; ++i) {
    const std::string_view before = text;
    const std::string& cell = row.emplace_back(take_cell(text));
    if (!cell.empty() && (cell == "X") == (i == gpu)) continue;
    const std::vector<std::string_view> rest = split(before, kBetweenCells);
    throw InputError("{}: column {} of GPU{} is {}; expected {}", place, i + 1, gpu,
                     rest.empty() ? "missing" : excerpt(rest[0]),
                     i == gpu ? "X" : "NV#, PIX, PXB, PHB, NODE or SYS");
  }
  if (!take_cell(text).empty()) {
    throw InputError("{}: the row of GPU{} has more cells than the {} devices named above it",
                     place, gpu, matrix.devices);
  }
  read_affinity(split(text, kBetweenCells), matrix);
}

// Joins a header or a row with the lines that it wrapped onto. Leaves `line` at the last of them.
std::string unwrapped(std::string_view start, Words lines, std::size_t& line,
                      std::size_t next_gpu) {
  std::string text(start);
  for (; line + 1 < lines.size(); ++line) {
    const std::string_view next = from_first_cell(lines[line + 1]);
    const bool is_rule = next.find_first_not_of("-:| \t") == std::string_view::npos;
    if (is_rule || after_gpu(next, next_gpu)) break;
    // A line that starts with a NIC's name can continue the header, but ends a GPU's row.
    const bool is_past_gpus =
        next.starts_with("NIC") || next.starts_with("mlx") || next.starts_with("Legend");
    if (next_gpu > 0 ? is_past_gpus : contains(text, "Affinity") && !contains(next, "NUMA")) break;
    text += lines[line + 1];
  }
  return text;
}

Matrix parse_matrix(std::string_view text, const std::string& file) {
  Matrix matrix;
  const std::vector<std::string_view> lines = split_lines(text);
  for (std::size_t line = 0; line < lines.size(); ++line) {
    auto rest = after_gpu(lines[line], matrix.rows.size());
    if (!rest) continue;
    const std::string place = fmt::format("{}:{}", file, line + 1);
    if (matrix.gpus > 0) {
      read_row(unwrapped(*rest, lines, line, matrix.rows.size() + 1), place, matrix);
      if (matrix.rows.size() == matrix.gpus) return matrix;
      continue;
    }
    if (take_cell(*rest) == "X") {
      throw InputError("{}: the line of column names above GPU0's row is missing", place);
    }
    read_header(unwrapped(lines[line], lines, line, 0).substr(0, 64 * kNodeDevices), matrix);
    if (matrix.devices > kNodeDevices) {
      throw InputError("{}: has more than the limit of {} devices", file, kNodeDevices);
    }
  }
  throw InputError("{}: ends before the row of GPU{}; give all of `nvidia-smi topo -m`", file,
                   matrix.rows.size());
}

// Labels the connected components of the devices. Two are adjacent if `joins` accepts their cell.
std::vector<std::size_t> connected(const Matrix& matrix, bool (*joins)(std::string_view)) {
  std::vector<std::size_t> labels(matrix.devices);
  std::iota(labels.begin(), labels.end(), 0);
  for (std::size_t gpu = 0; gpu < matrix.gpus; ++gpu) {
    for (std::size_t other = 0; other < matrix.devices; ++other) {
      const std::size_t from = labels[other];
      const std::size_t to = labels[gpu];
      if (joins(matrix.rows[gpu][other])) std::replace(labels.begin(), labels.end(), from, to);
    }
  }
  return labels;
}

// `topo -mp` shows only PCIe paths, so GPUs may have NVLink even if the matrix has no NV#.
void record_no_nvlink(std::string_view text, std::string_view command, ClusterDraft& draft) {
  const std::vector<std::string_view> typed = split(command, " \t\"'");
  if (has_word(typed, "-mp") || has_word(typed, "--matrix_pci")) {
    draft.hides_nvlink = draft.file;
    return;
  }
  // Only the legend of -m explains NV#.
  const bool is_full_view =
      has_word(typed, "-m") || has_word(typed, "--matrix") || contains(text, "NV#");
  record_lack_of_nvlink(is_full_view, draft);
}

}  // namespace

void read_nvidia_smi(std::string_view text, std::string_view command, ClusterDraft& draft) {
  const Matrix matrix = parse_matrix(text, draft.file);
  draft.found("gpus_per_node", matrix.gpus, "GPU columns");

  std::vector<std::vector<std::int64_t>> links(matrix.gpus);
  bool has_nvlink = false;
  for (std::size_t gpu = 0; gpu < matrix.gpus; ++gpu) {
    for (std::size_t other = 0; other < matrix.gpus; ++other) {
      links[gpu].push_back(nvlinks_in(matrix.rows[gpu][other]));
      has_nvlink = has_nvlink || links[gpu].back() > 0;
    }
  }
  if (has_nvlink) {
    record_nvlinks(links, draft);
  } else if (matrix.gpus > 1) {
    record_no_nvlink(text, command, draft);
  }

  // NV# hides the PCIe path between two GPUs, which then shows only through the NICs.
  if (!has_nvlink || matrix.devices > matrix.gpus) {
    const std::vector<std::size_t> labels = connected(matrix, is_switched);
    std::vector<PcieBranch> branches(matrix.devices);
    for (std::size_t device = 0; device < matrix.devices; ++device) {
      ++(device < matrix.gpus ? branches[labels[device]].gpus : branches[labels[device]].nics);
    }
    record_branches(branches, draft);
  }
  // A virtual machine may give all its GPUs one affinity, though its paths cross sockets.
  if (!has_nvlink && matrix.numa_nodes.size() < 2) {
    const std::vector<std::size_t> labels = connected(matrix, is_in_numa_node);
    record_sockets(std::set(labels.begin(), labels.begin() + matrix.gpus).size(), draft);
  } else if (!matrix.numa_nodes.empty()) {
    record_sockets(matrix.numa_nodes.size(), draft);
  }
}

}  // namespace ringcast::topology_import
