#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/support/error.hpp"

// Collects what other programs' topology files say about a cluster. A base cluster later fills in
// whatever they leave out.
namespace ringcast::topology_import {

struct FoundKey {
  std::string key;
  std::string value;
  std::string why;
  bool assumed = false;
};

// What suggested the base cluster, from the weakest sign to the strongest.
enum class Hint : std::uint8_t {
  none,
  link_speed,
  link_count,
  rack_size,
  architecture,
  file_name,
  device
};

// A GPU's number of NVLinks. It becomes a bandwidth later, once the GPU is known.
struct NvlinkCount {
  std::int64_t links;
  std::string why;
  bool assumed = false;
};

class ClusterDraft {
 public:
  std::string file;  // The file being read.
  std::vector<FoundKey> findings;
  std::vector<std::string> caveats;  // Assumptions that belong to no one key.
  std::vector<std::string> links;    // Rows of the `links` table.
  std::optional<NvlinkCount> nvlinks;
  std::optional<std::int64_t> nodes_per_block;
  std::string lacks_gpus;       // The name of a file that should list GPUs and does not.
  std::string hides_nvlink;     // The name of a file that shows only PCIe paths.
  std::optional<FoundKey> gpu;  // The GPU's name. It is assumed if only a file's name gives it.
  FoundKey base{"base", "dgx-h100", "no file says which GPU this is", true};

  template <class Value>
  void found(std::string_view key, const Value& value, std::string_view why) {
    findings.push_back({std::string(key), fmt::format("{}", value), from_file(why), false});
  }
  template <class Value>
  void assume(std::string_view key, const Value& value, std::string_view why) {
    found(key, value, why);
    findings.back().assumed = true;
  }
  void caveat(std::string_view text) { caveats.push_back(from_file(text)); }
  void suggest_base(Hint hint, std::string_view name, std::string_view why) {
    if (hint <= hint_) return;
    hint_ = hint;
    base = {"base", std::string(name), from_file(why), hint != Hint::device};
  }
  // Records the GPU's name and suggests the nearest base cluster. Refuses a second GPU that differs
  // from the first.
  void name_gpu(Hint hint, std::string_view name, std::string_view why);
  [[nodiscard]] std::string from_file(std::string_view why) const {
    return fmt::format("{}: {}", file.substr(file.rfind('/') + 1), why);
  }

 private:
  Hint hint_ = Hint::none;
};

// Reads a file of any of the kinds below, as it was saved or pasted.
void read_topology_text(std::string_view text, ClusterDraft& draft);

// `command` is the command that printed `text`, if that is known.
void read_nvidia_smi(std::string_view text, std::string_view command, ClusterDraft& draft);
void read_nccl_xml(std::string_view text, ClusterDraft& draft);
void read_slurm_topology(std::string_view text, ClusterDraft& draft);
void read_slurm_yaml(std::string_view text, ClusterDraft& draft);
void read_astra_network(std::string_view text, ClusterDraft& draft);

}  // namespace ringcast::topology_import
