# Written by `ringcast topology import`. Correct what is marked Assumed.
format: 1
base: dgx-h100                  # given on the command line
gpus_per_node: 8                # Assumed: as in dgx-h100
nics_per_node: 8                # Assumed: as in dgx-h100
nic_bandwidth: 400Gb/s          # Assumed: as in dgx-h100
nic_latency: 5us                # Assumed: as in dgx-h100
nvlink_bandwidth: 450GB/s       # Assumed: as in dgx-h100
nvlink_latency: 2us             # Assumed: as in dgx-h100
oversubscription: 1             # Assumed: as in dgx-h100
fabric: rail                    # Assumed: as in dgx-h100
nodes_per_leaf: 18              # Assumed: topology-slurm.conf: the largest; 30 nodes in 3 blocks of 3 to 18
pcie_bandwidth: 63GB/s          # Assumed: as in dgx-h100
gpus_per_pcie_switch: 1         # Assumed: as in dgx-h100
