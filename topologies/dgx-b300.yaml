# NVIDIA DGX B300: a DGX B200 with more memory and faster NICs.
# "Tables" are the public hardware tables of ai-dynamo/aiconfigurator.
# Nothing was timed on it, so it borrows the B200's profile, which lacks its faster exponentials.
format: 1
base: dgx-b200
gpu: B300
gpu_profile: b200
gpu_sms: 148                    # As the device reports it.
gpu_peak: 2250TFLOP/s           # Tables: dense bf16.
gpu_memory: 275040MiB           # Tables: as nvidia-smi reports it.
gpu_memory_bandwidth: 7.75TB/s  # Tables.
pcie_bandwidth: 121GB/s         # Tables: PCIe 6.0 x16.
nic_bandwidth: 800Gb/s          # Tables: one ConnectX-8 for each GPU.
