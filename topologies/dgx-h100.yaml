# NVIDIA DGX H100 nodes on a rail-optimised InfiniBand fabric, as in a DGX SuperPOD.
# "Tables" are the public hardware tables of stas00/ml-engineering and ai-dynamo/aiconfigurator.
format: 1
gpu: H100
gpu_architecture: hopper
gpu_profile: h100
gpu_sms: 132                    # Read from the device.
gpu_peak: 989TFLOP/s            # Tables: dense bf16.
gpu_memory: 81559MiB            # Read from the device.
gpu_memory_bandwidth: 3.35TB/s  # Tables.

gpus_per_node: 8
nvlink_bandwidth: 450GB/s       # Tables: 18 links of 25 GB/s.
nvlink_latency: 2us             # Assumed, from the hop latencies of NCCL's tuning model.
pcie_bandwidth: 63GB/s          # PCIe 5.0 x16.
pcie_latency: 2us               # Assumed.
gpus_per_pcie_switch: 1         # `nvidia-smi topo -m`: each GPU shares a switch with its NIC.
sockets: 2                      # `nvidia-smi topo -m`.
socket_bandwidth: 48GB/s        # Assumed; no traffic crosses it while there is NVLink.

nics_per_node: 8                # Tables: one ConnectX-7 for each GPU.
nic_bandwidth: 400Gb/s
nic_latency: 5us                # Assumed, from the hop latencies of NCCL's tuning model.
fabric: rail
nodes_per_leaf: 32              # Assumed: half the ports of a 64-port switch.
oversubscription: 1
