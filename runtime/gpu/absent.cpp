// Takes the place of the GPU back end where CMake did not find its libraries.
#include "runtime/gpu/gpu_device.hpp"
#include "sim/support/error.hpp"

namespace ringcast::runtime {

std::unique_ptr<Device> open_gpu(const World& /*world*/, bool /*share*/) {
  throw InputError(
      "this program was built without CUDA, cuDNN and NCCL; rebuild with -DRINGCAST_GPU=ON, or "
      "give --backend cpu");
}

}  // namespace ringcast::runtime
