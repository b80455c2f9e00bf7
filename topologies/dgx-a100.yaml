# NVIDIA DGX A100 (80 GB) nodes on a rail-optimised InfiniBand fabric.
# "Tables" are the public hardware tables of stas00/ml-engineering and ai-dynamo/aiconfigurator.
# Latencies and sockets are those assumed for dgx-h100.
format: 1
base: dgx-h100
gpu: A100
gpu_architecture: ampere
gpu_profile: a100
gpu_sms: 108                    # Tables.
gpu_peak: 312TFLOP/s            # Tables: dense bf16.
gpu_memory: 80GiB               # Tables.
gpu_memory_bandwidth: 2.04TB/s  # Tables.
nvlink_bandwidth: 300GB/s       # Tables: 12 links of 25 GB/s.
pcie_bandwidth: 31.5GB/s        # PCIe 4.0 x16.
gpus_per_pcie_switch: 2         # `nvidia-smi topo -m`: two GPUs and two NICs share a switch.
nic_bandwidth: 200Gb/s          # Tables: one ConnectX-6 for each GPU.
nodes_per_leaf: 20              # Assumed: half the ports of a 40-port switch.
