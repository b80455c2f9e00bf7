"""Input files of any size, for wide.py. Each function writes one and gives its name."""

import random
from pathlib import Path


def written(name: str, lines: list[str]) -> str:
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def pack(documents: int) -> str:
    draw = random.Random(documents)
    return written("pack.txt", [" ".join(str(draw.randint(5, 400)) for _ in range(documents))])


def torus(rows: int, columns: int) -> str:
    links = [
        f"  - {{from: gpu{row * columns + column}, to: gpu{other}, bandwidth: 100GB/s}}"
        for row in range(rows)
        for column in range(columns)
        for other in (row * columns + (column + 1) % columns, (row + 1) % rows * columns + column)
    ]
    return written("torus.yaml", ["base: dgx-h100", "fabric: graph", "links:", *links])


def kernel_timings(rows: int) -> str:
    draw = random.Random(rows)
    lines = ["cluster,gpus,heads,tokens,mask,pass,tflops_per_gpu"]
    for _ in range(rows):
        shape = f"{draw.choice((8, 32))},{draw.randint(30, 500) * 128}"
        lines.append(f"dgx-h100,1,{shape},causal,forward,{draw.uniform(560, 600):.1f}")
    return written("kernels.csv", lines)


def run_timings(rows: int) -> str:
    draw = random.Random(rows)
    lines = ["cluster,gpus,heads,tokens,strategy,pass,tflops_per_gpu"]
    for _ in range(rows):
        job = f"{draw.choice((8, 16, 24))},48,{draw.randint(200, 400)}K"
        strategy = draw.choice(("ring", "usp", "ulysses"))
        lines.append(f"dgx-h100,{job},{strategy},total,{draw.uniform(480, 520):.1f}")
    return written("runs.csv", lines)


def nccl_log(tests: int, gpus: int) -> str:
    lines = []
    for _ in range(tests):
        lines.append("# Collective test starting: all_gather_perf")
        lines += [
            f"#  Rank {rank} Group 0 Pid 7 on node{rank // 8} device {rank % 8} [0x1b] NVIDIA H100"
            for rank in range(gpus)
        ]
        lines.append("# size count type redop root time algbw busbw #wrong time algbw busbw #wrong")
        for size in (gpus << bits for bits in range(10, 26)):
            micros = 90 + size / 300e3
            rate = size / micros / 1e3
            half = f"{micros:.1f} {rate:.2f} {rate * (gpus - 1) / gpus:.2f} 0"
            lines.append(f"{size} {size // gpus // 4} float none -1 {half} {half}")
    return written("nccl.log", lines)


def slurm_tree(leaves: int) -> str:
    lines = [f"SwitchName=s{i} Nodes=n[{16 * i}-{16 * i + 15}]" for i in range(leaves)]
    return written("topology.conf", [*lines, f"SwitchName=top Switches=s[0-{leaves - 1}]"])


def astra_torus(side: int) -> str:
    sizes = f"npus_count: [{side}, {side}]"
    return written(
        "astra.yml", ["topology: [Ring, Ring]", sizes, "bandwidth: [90, 90]", "latency: [500, 500]"]
    )


def smi_matrix(gpus: int) -> str:
    names = [f"GPU{i}" for i in range(gpus)]
    rows = ["\t".join([a, *("X" if a == b else "NV18" for b in names)]) for a in names]
    return written("smi.txt", ["\t".join(["", *names]), *rows])


def nccl_xml(gpus: int) -> str:
    nvlink = '<nvlink target="ff" count="18" tclass="0x068000"/>'
    devices = [
        f'<pci busid="{i}" class="0x060400">'
        f'<pci busid="g{i}" class="0x030200"><gpu sm="90">{nvlink}</gpu></pci>'
        f'<pci busid="n{i}" class="0x020700"><nic><net speed="400000"/></nic></pci></pci>'
        for i in range(gpus)
    ]
    return written("nccl.xml", ["<system><cpu>", *devices, "</cpu></system>"])
