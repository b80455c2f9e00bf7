- topology: fabric
  cluster_default: true
  tree:
    switches:
      - {switch: top, children: a}
      - {switch: a, nodes: "n[1-4]"}
- topology: racks
  block:
    block_sizes: [2]
    blocks: [{block: r1, nodes: [n1, n2]}]
- {topology: any, flat: true}
