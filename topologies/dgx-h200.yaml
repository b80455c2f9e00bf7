# NVIDIA DGX H200: a DGX H100 with more and faster memory.
format: 1
base: dgx-h100
gpu: H200
gpu_profile: h200
gpu_memory: 143771MiB           # Read from the device.
gpu_memory_bandwidth: 4.8TB/s   # The hardware tables of stas00/ml-engineering.
