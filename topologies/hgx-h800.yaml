# HGX H800: taken to be an H100 in everything but its NVLink.
format: 1
base: dgx-h100
gpu: H800
gpu_profile: h800
nvlink_bandwidth: 200GB/s       # An NCCL topology dump (zy-uestc/yccl): 8 links of 25 GB/s.
