// The matrix of `nvidia-smi topo -m`. A cell says what lies between two devices: NV# (that many
// NVLinks), PIX or PXB (PCIe switches only), PHB or NODE (one NUMA node), or SYS (several).
#include <numeric>
#include <set>

#include "calibration/import/node_survey.hpp"
#include "calibration/import/scan.hpp"
#include "sim/support/text.hpp"

namespace ringcast::topology_import {
namespace {

struct Matrix {
  std::size_t gpus = 0;
  std::size_t devices = 0;                          // GPUs, then NICs.
  std::vector<std::vector<std::string_view>> rows;  // The GPUs', which say all that is needed.
  std::set<std::string_view> numa_nodes;
};

// The header is underlined with "ESC[4m ... ESC[0m", and a pasted copy may have lost the ESC.
std::string without_underline(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string_view next = text.substr(i, 3);
    if (next == "[4m" || next == "[0m") {
      i += 2;
    } else if (text[i] != '\x1b') {
      plain += text[i];
    }
  }
  return plain;
}

std::int64_t nvlinks_in(std::string_view cell) {
  return cell.starts_with("NV") && cell.size() <= 4 ? as_whole(cell.substr(2)).value_or(0) : 0;
}

bool is_switched(std::string_view cell) { return cell == "PIX" || cell == "PXB"; }
bool is_in_numa_node(std::string_view cell) {
  return is_switched(cell) || cell == "PHB" || cell == "NODE";
}

void read_header(Words words, Matrix& matrix) {
  while (matrix.gpus < words.size() && words[matrix.gpus] == fmt::format("GPU{}", matrix.gpus)) {
    ++matrix.gpus;
  }
  const auto is_affinity = [](std::string_view word) { return word == "CPU" || word == "NUMA"; };
  matrix.devices = std::find_if(words.begin(), words.end(), is_affinity) - words.begin();
}

void read_row(Words cells, const std::string& place, Matrix& matrix) {
  const std::size_t gpu = matrix.rows.size();
  for (std::size_t i = 0; i < matrix.devices; ++i) {
    const std::string_view cell = i < cells.size() ? cells[i] : "missing";
    const bool is_path = nvlinks_in(cell) > 0 || is_in_numa_node(cell) || cell == "SYS" ||
                         cell == "SOC" || cell == "C2C";
    if (i == gpu ? cell != "X" : !is_path) {
      throw InputError(
          "{}: column {} of GPU{} is {}; expected {}", place, i + 1, gpu, excerpt(cell),
          i == gpu ? "X" : "NV#, PIX, PXB, PHB, NODE or SYS, with each row on one line");
    }
  }
  matrix.rows.emplace_back(cells.begin(), cells.begin() + matrix.devices);
  // The CPU affinity, or the NUMA affinity where that cell is empty.
  if (cells.size() > matrix.devices) matrix.numa_nodes.insert(cells[matrix.devices]);
}

Matrix parse_matrix(std::string_view text, const std::string& file) {
  Matrix matrix;
  std::size_t number = 0;
  for (const std::string_view line : split_lines(text)) {
    const std::vector<std::string_view> words = split(line, " \t|");
    ++number;
    if (words.empty() || words[0] != fmt::format("GPU{}", matrix.rows.size())) continue;
    if (matrix.gpus == 0) {
      read_header(words, matrix);
      if (matrix.devices > kNodeDevices) {
        throw InputError("{}: has more than the limit of {} devices", file, kNodeDevices);
      }
      if (!has_word(words, "X")) continue;
      throw InputError("{}:{}: the line of column names above GPU0's row is missing", file, number);
    }
    read_row(Words(words).subspan(1), fmt::format("{}:{}", file, number), matrix);
    if (matrix.rows.size() == matrix.gpus) return matrix;
  }
  throw InputError("{}: ends before the row of GPU{}; give all of `nvidia-smi topo -m`", file,
                   matrix.rows.size());
}

// For each device, a label that it shares with all those that `joins` connects it to.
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

}  // namespace

void read_nvidia_smi(std::string_view text, ClusterDraft& draft) {
  const std::string plain = without_underline(text);
  const Matrix matrix = parse_matrix(plain, draft.file);
  draft.found("gpus_per_node", matrix.gpus, "GPU columns");

  std::vector<std::vector<std::int64_t>> links(matrix.gpus);
  bool has_nvlink = false;
  for (std::size_t gpu = 0; gpu < matrix.gpus; ++gpu) {
    for (std::size_t other = 0; other < matrix.gpus; ++other) {
      links[gpu].push_back(nvlinks_in(matrix.rows[gpu][other]));
      has_nvlink = has_nvlink || links[gpu].back() > 0;
    }
  }
  if (matrix.gpus > 1) record_nvlinks(links, draft);

  // NV# hides the PCIe path between two GPUs, which then shows only through the NICs.
  if (!has_nvlink || matrix.devices > matrix.gpus) {
    const std::vector<std::size_t> labels = connected(matrix, is_switched);
    std::vector<PcieBranch> branches(matrix.devices);
    for (std::size_t device = 0; device < matrix.devices; ++device) {
      ++(device < matrix.gpus ? branches[labels[device]].gpus : branches[labels[device]].nics);
    }
    record_branches(branches, draft);
  }
  if (!has_nvlink) {
    const std::vector<std::size_t> labels = connected(matrix, is_in_numa_node);
    record_sockets(std::set(labels.begin(), labels.begin() + matrix.gpus).size(), draft);
  } else if (!matrix.numa_nodes.empty()) {
    record_sockets(matrix.numa_nodes.size(), draft);
  }
}

}  // namespace ringcast::topology_import
