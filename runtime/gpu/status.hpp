// Turns each library's status into an exception that names the call.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <fmt/core.h>
#include <nccl.h>

#include <memory>
#include <stdexcept>

namespace ringcast::runtime {

inline void check_call(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(fmt::format("{}: {}", call, cudaGetErrorString(status)));
}
inline void check_call(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(fmt::format("{}: {}", call, cudnnGetErrorString(status)));
}
inline void check_call(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(fmt::format("{}: {}", call, cublasGetStatusString(status)));
}
inline void check_call(ncclResult_t status, std::string_view call) {
  if (status == ncclSuccess) return;
  throw std::runtime_error(
      fmt::format("{}: {}. {}", call, ncclGetErrorString(status), ncclGetLastError(nullptr)));
}

// Owns a library's handle. Nothing can be done about a failure to destroy one.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Handle, class Create, class Destroy>
Owned<Handle> create(std::string_view call, Create make, Destroy destroy) {
  Handle handle = nullptr;
  check_call(make(&handle), call);
  return {handle, destroy};
}

}  // namespace ringcast::runtime
