# Sixteen H100s with no switch: each has a 400 Gb/s link to its four neighbours in a 4 x 4 torus.
# Messages take the shortest path, through the GPUs between. No such machine is sold.
format: 1
base: dgx-h100
gpus_per_node: 1
nvlink_bandwidth: none
fabric: graph
links:
  # Along the rows.
  - {from: gpu0, to: gpu1, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu1, to: gpu2, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu2, to: gpu3, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu3, to: gpu0, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu4, to: gpu5, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu5, to: gpu6, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu6, to: gpu7, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu7, to: gpu4, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu8, to: gpu9, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu9, to: gpu10, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu10, to: gpu11, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu11, to: gpu8, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu12, to: gpu13, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu13, to: gpu14, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu14, to: gpu15, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu15, to: gpu12, bandwidth: 400Gb/s, latency: 2us}
  # Along the columns.
  - {from: gpu0, to: gpu4, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu1, to: gpu5, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu2, to: gpu6, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu3, to: gpu7, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu4, to: gpu8, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu5, to: gpu9, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu6, to: gpu10, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu7, to: gpu11, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu8, to: gpu12, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu9, to: gpu13, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu10, to: gpu14, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu11, to: gpu15, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu12, to: gpu0, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu13, to: gpu1, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu14, to: gpu2, bandwidth: 400Gb/s, latency: 2us}
  - {from: gpu15, to: gpu3, bandwidth: 400Gb/s, latency: 2us}
