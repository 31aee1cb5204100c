"""The papers' pictures."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Rectangle
from sklearn.datasets import make_moons

import metricprop as mp
from metricprop.fields import MixtureField
from metricprop.interfaces import Floats, Ints
from metricprop_baselines.experiments.papers import Curve

_PANELS_ACROSS = 5
_MARKERS = "osD^v<>"
_ZOOM = ((0.0, 1.25), (-0.7, 1.2))


def curves(summary: pd.DataFrame, curve: Curve) -> Figure:
    """Draw mean error, with one standard error, against a curve's setting: a panel for each set."""
    sets = list(summary.groupby("dataset"))
    across = min(len(sets), _PANELS_ACROSS)
    down = -(-len(sets) // across)
    figure = Figure(figsize=(3.3 * across + 1.6, 2.7 * down + 0.5), layout="constrained")
    legend: dict[str, Any] = {}
    for place, (name, lines) in enumerate(sets, start=1):
        axes = figure.add_subplot(down, across, place)
        for style, method in enumerate(curve.methods):
            if len(line := lines[lines["method"] == method]):
                spread = line["std"].fillna(0) / np.sqrt(line["runs"])
                legend[method] = axes.errorbar(
                    line["x"], line["mean"], spread, color=f"C{style}", marker=_MARKERS[style],
                    markersize=4, elinewidth=0.6,
                )  # fmt: skip
        counts = " to ".join(map(str, sorted({lines["runs"].min(), lines["runs"].max()})))
        axes.set_title(f"{name} (runs: {counts})", fontsize=10, parse_math=False)
        axes.set_xticks(curve.points)
    figure.supxlabel(curve.axis, fontsize=11)
    figure.supylabel("test error", fontsize=11)
    figure.legend(legend.values(), legend.keys(), loc="outside right center", frameon=False)
    return figure


def moons(n_rows: int) -> Figure:
    """Draw, for each variant of ISMETS, the metrics and bases that it learns on two moons."""
    X, y = make_moons(n_rows, noise=0.1, random_state=0)
    labeled = np.random.default_rng(0).permutation(len(y)) < 0.7 * len(y)
    (left, right), (bottom, top) = _ZOOM
    inside = np.all(X.clip([left, bottom], [right, top]) == X, axis=1)
    shown = _spaced(X, np.flatnonzero(inside), 0.13)
    variants = ("printed", "exact", "pooled")

    figure = Figure(figsize=(14, 5.8), layout="constrained")
    panels = figure.subplot_mosaic(
        [["data", *variants], ["data", *(f"{variant} bases" for variant in variants)]],
        width_ratios=[1.4, 1, 1, 1],
        height_ratios=[4, 1],
    )
    panels["data"].scatter(
        X[labeled, 0], X[labeled, 1], s=3, c=[f"C{label}" for label in y[labeled]]
    )
    panels["data"].add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False))
    panels["data"].set(title="labelled rows", aspect="equal")
    for variant in variants:
        model = mp.recipe("ismets", loss__variant=variant, preprocess=None, random_state=0)
        field = model.fit(X, np.where(labeled, y, np.nan)).field_
        assert isinstance(field, MixtureField)
        axes = panels[variant]
        axes.scatter(X[inside, 0], X[inside, 1], s=2, c="0.75")
        colours = [f"C{label}" for label in y[shown]]
        _ellipses(axes, X[shown], field.take(shown).matrices(), colours, 0.08)
        axes.set(title=f"{variant}: each row's metric", xlim=_ZOOM[0], ylim=_ZOOM[1])

        axes = panels[f"{variant} bases"]
        used = np.argsort(-field.counts)[: min(4, field.n_active)]
        centres = np.outer(np.arange(len(used), dtype=float), [1, 0])
        _ellipses(axes, centres, field.bases[used], ["0.2"] * len(used), 0.45)
        axes.set_xticks(range(len(used)), [f"{count:.0f}" for count in field.counts[used]])
        axes.set(xlim=(-0.5, 3.5), ylim=(-0.5, 0.5), yticks=[], xlabel="rows explained")
        axes.set_title(f"the most used of {len(field.bases)} bases")
    return figure


def save(figure: Figure, path: Path) -> None:
    """Write a figure as PNG."""
    figure.savefig(path, format="png", dpi=110)


def _spaced(X: Floats, rows: Ints, gap: float) -> Ints:
    """Thin rows until their ellipses would hardly overlap."""
    kept = rows[:1]
    for row in rows:
        if np.linalg.norm(X[kept] - X[row], axis=1).min() > gap:
            kept = np.append(kept, row)
    return kept


def _ellipses(
    axes: Axes, centres: Floats, matrices: Floats, colours: list[str], radius: float
) -> None:
    """Draw each metric's unit ball, all scaled alike so that the longest has this radius."""
    values, vectors = np.linalg.eigh(matrices)
    sizes = 2 * radius * np.sqrt(values.min() / values)
    angles = np.degrees(np.arctan2(vectors[:, 1, 0], vectors[:, 0, 0]))
    for centre, size, angle, colour in zip(centres, sizes, angles, colours, strict=True):
        axes.add_patch(Ellipse(centre, *size, angle=angle, fill=False, color=colour))
    axes.set_aspect("equal")
