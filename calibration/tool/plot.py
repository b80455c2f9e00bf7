"""Draws the plots of docs/validation.md from calibration/recorded/held_out.csv."""

import csv
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[2]
Points = dict[str, list[tuple[float, float]]]


def read_points() -> Points:
    points: Points = defaultdict(list)
    with (ROOT / "calibration/recorded/held_out.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            points[row["source"]].append((float(row["measured_ms"]), float(row["predicted_ms"])))
    return points


def draw_times(points: Points) -> Figure:
    figure, axes = plt.subplots(figsize=(6.4, 5.2), layout="constrained")
    for source, pairs in points.items():
        axes.loglog([p[0] for p in pairs], [p[1] for p in pairs], ".", label=source, alpha=0.7)
    axes.axline((1, 1), (10, 10), color="grey", linewidth=0.7)
    axes.set(xlabel="Measured (ms)", ylabel="Predicted, with its group left out (ms)")
    axes.legend()
    return figure


def draw_errors(points: Points) -> Figure:
    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for source, pairs in points.items():
        errors = [100 * abs(predicted / measured - 1) for measured, predicted in pairs]
        shares = [100 * (i + 1) / len(errors) for i in range(len(errors))]
        axes.step(sorted(errors), shares, where="post", label=source)
    axes.set(xlabel="Error (%)", ylabel="Runs within it (%)", xlim=(0, None), ylim=(0, 101))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def main() -> None:
    # Fixed ids and no date, so that equal figures give equal files.
    plt.rcParams.update({"svg.hashsalt": "ringcast", "svg.fonttype": "none"})
    points = read_points()
    for name, figure in {"runs": draw_times(points), "errors": draw_errors(points)}.items():
        figure.savefig(ROOT / f"docs/images/validation_{name}.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
