#pragma once

#include <cstdint>
#include <string_view>

#include "sim/topology/cluster.hpp"

// Which GPU a name or a PCI id stands for.
namespace ringcast {

struct GpuProduct {
  std::string_view name;
  std::string_view pci_ids;  // Each "vendor:device", in hexadecimal.
  std::string_view nearest;  // The shipped cluster with this GPU or, failing that, one like it.
  // Set only for a GPU that differs from that cluster's in nothing but its memory.
  std::string_view memory;
  std::string_view memory_bandwidth;

  // The cluster keys that set that memory. Empty for any other GPU.
  [[nodiscard]] Settings memory_keys() const;
};

// Null if it is not in the table.
const GpuProduct* product_with_id(std::string_view vendor_and_device);
// The product in a device's name, a file's name or a line of text; null if there is none.
const GpuProduct* product_named_in(std::string_view text);

// False for "NVIDIA Graphics Device", "N/A" and "cuda:0", which could be any GPU.
bool names_a_gpu(std::string_view name);

enum class GpuMatch : std::uint8_t { same, other_memory, other };

// "NVIDIA H100 80GB HBM3" is the same as H100, and "H100 PCIe" and "GH200" are other GPUs.
GpuMatch match_gpu(std::string_view name, const Gpu& gpu);

// Whether a shipped cluster has exactly this GPU, once its memory_keys() are applied.
bool is_shipped_gpu(std::string_view name);

}  // namespace ringcast
