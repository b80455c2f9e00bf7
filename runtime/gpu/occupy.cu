// Holds whole SMs for a time, idle or copying, as a transfer's kernel would.
#include "runtime/gpu/kernels.hpp"

namespace ringcast::runtime::kernels {
namespace {

using std::int64_t;

constexpr int kIdleThreads = 32;
constexpr int kPacksPerThread = 4;
constexpr int kOccupyThreads = 1024;

__device__ int64_t clock_ns() {
  int64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__global__ void __launch_bounds__(kOccupyThreads)
    occupy_kernel(int64_t nanoseconds, const uint4* __restrict__ from, uint4* __restrict__ to,
                  int64_t rounds, unsigned long long* copied) {
  const int64_t end = clock_ns() + nanoseconds;
  int64_t round = 0;
  for (; __syncthreads_or(threadIdx.x == 0 && clock_ns() < end) != 0; ++round) {
    if (rounds == 0) {
      __nanosleep(1000);
      continue;
    }
    const int64_t start = (round % rounds * gridDim.x + blockIdx.x) * kPacksPerThread * blockDim.x;
#pragma unroll
    for (int i = 0; i < kPacksPerThread; ++i) {
      const int64_t index = start + i * blockDim.x + threadIdx.x;
      to[index] = from[index];
    }
  }
  if (rounds > 0 && threadIdx.x == 0) {
    atomicAdd(copied, round * kPacksPerThread * blockDim.x * sizeof(uint4));
  }
}

}  // namespace

cudaError_t occupy(int sms, int64_t nanoseconds, const void* from, void* to, int64_t bytes,
                   void* copied, cudaStream_t stream) {
  // Asking for all of an SM's shared memory keeps every other block off it.
  int device = 0;
  int shared = 0;
  cudaError_t status = cudaGetDevice(&device);
  if (status != cudaSuccess) return status;
  status = cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  if (status != cudaSuccess) return status;
  status = cudaFuncSetAttribute(occupy_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared);
  if (status != cudaSuccess) return status;
  const int64_t rounds = bytes / (int64_t{sms} * kPacksPerThread * kOccupyThreads * 16);
  const int threads = rounds > 0 ? kOccupyThreads : kIdleThreads;
  occupy_kernel<<<sms, threads, shared, stream>>>(nanoseconds, static_cast<const uint4*>(from),
                                                  static_cast<uint4*>(to), rounds,
                                                  static_cast<unsigned long long*>(copied));
  return cudaGetLastError();
}

}  // namespace ringcast::runtime::kernels
