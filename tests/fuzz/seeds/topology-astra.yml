topology: [Switch, Ring, FullyConnected]
npus_count: [2, 3, 2]
bandwidth: [300, 20, 5]
latency: [500, 3000, 1]
