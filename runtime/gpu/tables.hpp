#pragma once

#include <memory>
#include <span>

#include "runtime/device/primitive.hpp"
#include "runtime/gpu/kernels.hpp"

namespace ringcast::runtime {

// Throws a Refusal if the GPU has no room.
std::shared_ptr<std::byte> allocate_on_gpu(Bytes size);
// Returns when the bytes are there, whatever stream reads them next.
void copy_to_gpu(std::byte* to, std::span<const std::byte> from);

kernels::Lines lines_of(const Tensor& tensor, const Addresses& at);

struct DeviceLineMap {
  kernels::LineMap map;
  std::shared_ptr<std::byte> spans;
};

// The small constant arrays that kernels read. Many share one allocation, which lasts as long as
// any of them.
class Tables {
 public:
  template <class Item>
  std::shared_ptr<std::byte> upload(const std::vector<Item>& items) {
    return upload_bytes(std::as_bytes(std::span(items)));
  }
  DeviceLineMap line_map(const RowMap& rows, int batch);

 private:
  std::shared_ptr<std::byte> upload_bytes(std::span<const std::byte> bytes);

  std::shared_ptr<std::byte> page_;
  Range free_;
};

}  // namespace ringcast::runtime
