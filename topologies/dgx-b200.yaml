# NVIDIA DGX B200 nodes, wired as dgx-h100.
# "Tables" are the public hardware tables of stas00/ml-engineering and ai-dynamo/aiconfigurator.
format: 1
base: dgx-h100
gpu: B200
gpu_architecture: blackwell
gpu_profile: b200
gpu_sms: 148                    # Tables.
gpu_peak: 2250TFLOP/s           # Tables: dense bf16.
gpu_memory: 183359MiB           # As nvidia-smi reports it.
gpu_memory_bandwidth: 7.7TB/s   # Tables; some give 8.0.
nvlink_bandwidth: 900GB/s       # Tables: 18 links of 50 GB/s.
