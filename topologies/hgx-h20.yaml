# HGX H20 (96 GB): Hopper with the H100's NVLink and about a seventh of its rate.
# "Tables" are the public hardware tables of ai-dynamo/aiconfigurator.
# Nothing was timed on it, so its kernels are scaled from the H100's.
# The wiring is assumed to be dgx-h100's.
format: 1
base: dgx-h100
gpu: H20
gpu_profile: h20
gpu_sms: 78                     # As the device reports it.
gpu_peak: 148TFLOP/s            # Tables: dense bf16.
gpu_memory: 97871MiB            # As nvidia-smi reports it.
gpu_memory_bandwidth: 4TB/s     # Tables.
nvlink_bandwidth: 450GB/s       # Tables.
nics_per_node: 8                # Assumed; servers differ.
nic_bandwidth: 200Gb/s          # Tables: 25 GB/s for each GPU, such as four 400Gb/s cards in a node.
