# Nodes of 8 NVIDIA L20 without NVLink, wired as two groups of four.
# The GPU's figures are recalled from NVIDIA's product brief, and have not been checked.
format: 1
gpu: L20
gpu_architecture: ada
gpu_profile: l20
gpu_sms: 92
gpu_peak: 119.5TFLOP/s
gpu_memory: 48GB
gpu_memory_bandwidth: 864GB/s

gpus_per_node: 8
nvlink_bandwidth: none
pcie_bandwidth: 31.5GB/s        # An NCCL topology dump (zy-uestc/yccl): PCIe 4.0 x16.
pcie_latency: 2us               # Assumed.
gpus_per_pcie_switch: 4         # The maintainer of feifeibear/long-context-attention, issue 73.
sockets: 2
socket_bandwidth: 20GB/s        # Assumed: peer traffic between sockets gets less than a PCIe link.

nics_per_node: 2                # Assumed: one for each group.
nic_bandwidth: 200Gb/s          # Assumed.
nic_latency: 5us                # Assumed.
fabric: leaf_spine
nodes_per_leaf: 16              # Assumed.
