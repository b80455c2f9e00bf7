# NVIDIA GB200 NVL72 racks: 18 nodes of 4 GPUs in one NVLink domain, and InfiniBand between racks.
# "Tables" are the public hardware tables of stas00/ml-engineering and ai-dynamo/aiconfigurator.
format: 1
base: dgx-b200
gpu: GB200
gpu_profile: gb200
gpu_sms: 152                    # Tables.
gpu_peak: 2500TFLOP/s           # Tables: dense bf16.
gpu_memory: 189471MiB           # Tables: as nvidia-smi reports it.
gpu_memory_bandwidth: 8TB/s     # Tables.
gpus_per_node: 4
nvlink_domain: 72
pcie_bandwidth: 121GB/s         # Assumed: PCIe 6.0 x16, to match the NIC.
nics_per_node: 4
nic_bandwidth: 800Gb/s          # Tables: ConnectX-8. Some racks have ConnectX-7 at 400Gb/s.
nodes_per_leaf: 18              # Assumed: one rack.
