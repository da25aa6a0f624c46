"""Success and precision plots, as tracking benchmarks draw them."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tiercel.evaluation.tracking_accuracy import TrackingScore


def save_plots(score: TrackingScore, path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    success, precision = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    success.plot(np.linspace(0, 1, len(score.success)), score.success)
    success.set(title=f"Success: AUC {score.auc:.3f}", xlabel="Overlap threshold")
    precision.plot(score.precision)
    precision.set(
        title=f"Precision: {score.precision_at_20:.3f} at 20 px",
        xlabel="Centre error threshold, px",
    )
    for axes in (success, precision):
        axes.set(ylabel="Share of frames", ylim=(0, 1.02))
        axes.margins(x=0)
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=120)
