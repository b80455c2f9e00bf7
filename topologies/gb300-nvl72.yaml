# NVIDIA GB300 NVL72 racks: a GB200 NVL72 with more memory. Its NICs are assumed to be the same.
# "Tables" are the public hardware tables of ai-dynamo/aiconfigurator.
# Nothing was timed on it, so it borrows the GB200's profile, which lacks its faster exponentials.
format: 1
base: gb200-nvl72
gpu: GB300
gpu_profile: gb200
gpu_sms: 152                    # As the device reports it.
gpu_peak: 2500TFLOP/s           # Tables: dense bf16.
gpu_memory: 284208MiB           # Tables: as nvidia-smi reports it.
gpu_memory_bandwidth: 8TB/s     # Tables.
