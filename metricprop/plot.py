"""Pictures of models and comparisons. They need matplotlib, which the extra `plot` brings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from metricprop._encode import slices
from metricprop._estimator import MetricPropagation, Model, fitted
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import require_choice, require_count
from metricprop._runtime.errors import InputError, require, suggest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from metricprop.model_selection import Comparison

__all__ = ["convergence", "critical_difference", "ellipses", "neighbors", "weights"]

_THINNEST = 0.08  # A metric that ignores a direction has an endless ellipse.
_MOST_CLASSES_NAMED = 20  # A longer legend is taller than the figure.


def ellipses(
    model: Model,
    X: Any,
    *,
    columns: Sequence[str | int] | None = None,
    n_rows: int = 40,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the metrics of evenly spread rows as ellipses, over a 2-D view of all rows.

    An ellipse joins the points of the view that are equally far from its row, so it is narrow in
    the directions that matter there. All are drawn equally long.

    Parameters:
        model: A fitted model.
        X: The rows that it was fitted on.
        columns: Two numeric columns, by name or position. By default the view is X itself if it
            has just two, and otherwise its first two principal components.
        n_rows: How many rows get an ellipse.
        ax: Where to draw; by default a new figure.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = mp.recipe("isd-l1").fit(X, y)
        >>> len(mp.plot.ellipses(model, X, columns=[2, 3], n_rows=9).patches)
        9
    """
    require_count("n_rows", n_rows)
    view = _view(model, X, columns)
    ax = ax or _new_axes()[0]
    colours = _scatter(ax, model, view, legend=True)
    rows = _spread(view.points / view.spans, n_rows)
    steps = view.steps[rows]
    values, vectors = np.linalg.eigh(steps @ model.field_.take(rows).matrices() @ steps.mT)
    values = np.maximum(values, np.finfo(float).tiny)
    radii = np.maximum(np.sqrt(values[:, :1] / values), _THINNEST) * 0.32 / np.sqrt(max(n_rows, 16))
    angles = np.linspace(0, 2 * np.pi, 61)
    outlines = vectors * radii[:, None] @ np.array([np.cos(angles), np.sin(angles)])
    for row, outline in zip(rows, outlines, strict=True):
        x, y = view.points[row, :, None] + view.spans[:, None] * outline
        ax.fill(x, y, facecolor=(*colours[row, :3], 0.15), edgecolor=colours[row], linewidth=1.2)
    ax.set_title("Each row's metric: narrow where distance counts")
    return ax


def neighbors(
    model: Model,
    X: Any,
    row: int,
    *,
    columns: Sequence[str | int] | None = None,
    n_neighbors: int = 10,
    axes: "Sequence[Axes] | None" = None,
) -> "tuple[Axes, Axes]":
    """Draw a row's nearest rows before and after learning, side by side.

    Before is Euclidean distance in the preprocessed features, and after is `model.kneighbors`.

    Parameters:
        model: A fitted model.
        X: The rows that it was fitted on.
        row: The position of the row in X.
        columns: The view, as in `ellipses`.
        n_neighbors: How many neighbours to draw.
        axes: Two axes to draw on; by default a new figure.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> before, after = mp.plot.neighbors(mp.recipe("isd-l1").fit(X, y), X, 0)
        >>> after.get_title()
        'Learned neighbours of row 0: 10 of 10 in its class'
    """
    require_count("n_neighbors", n_neighbors)
    view = _view(model, X, columns)
    count = len(view.points)
    if not isinstance(row, int | np.integer) or not 0 <= row < count:
        raise InputError(f"row must be a position from 0 to {count - 1}, not {row!r}.")
    k, own = min(n_neighbors, count - 1), np.array([row])
    plain = ((view.features - view.features[row]) ** 2).sum(axis=1)
    plain[row] = np.inf
    result = fitted(model)[1]
    query = result.field.take(own).as_queries(result.backend)
    found = {
        "Euclidean": np.argsort(plain, kind="stable")[:k],
        "Learned": result.field.nearest(query, k, "symmetric", exclude=own)[0][0],
    }
    before, after = _new_axes(2) if axes is None else axes
    has_classes = len(getattr(model, "classes_", ())) > 0
    (codes, _), (x, y) = _classes(model), view.points.T
    for ax, (title, near) in zip((before, after), found.items(), strict=True):
        colours = _scatter(ax, model, view, legend=ax is after, alpha=0.35)
        for other in near:
            ax.plot(x[[row, other]], y[[row, other]], color="0.3", linewidth=0.7, zorder=2)
        ax.scatter(x[near], y[near], c=colours[near], s=45, edgecolors="black", zorder=3)
        ax.scatter(x[own], y[own], c=colours[own], s=220, marker="*", ec="black", zorder=4)
        alike = f": {(codes[near] == codes[row]).sum()} of {k} in its class"
        ax.set_title(f"{title} neighbours of row {row}{alike if has_classes else ''}")
    return before, after


def weights(
    model: Model,
    *,
    by: Literal["row", "class"] = "row",
    n_columns: int = 25,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw `model.explain()` as a heat map: the share of each column in each row's metric.

    Parameters:
        model: A fitted model.
        by: `"row"` shows every row, grouped by class; `"class"` shows each class's mean.
        n_columns: How many columns to show, those with the largest mean share first.
        ax: Where to draw; by default a new figure.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> model = mp.recipe("isd-l1").fit(*load_iris(return_X_y=True))
        >>> mp.plot.weights(model, by="class").images[0].get_array().shape  # columns by classes
        (4, 3)
    """
    require_choice("by", by, "row", "class")
    require_count("n_columns", n_columns)
    shares = model.explain()
    shares = shares[shares.mean().nlargest(n_columns).index]
    codes, names = _classes(model)
    sizes = np.bincount(codes)
    if by == "class":
        image, sizes = shares.groupby(codes).mean(), np.ones_like(sizes)
    else:
        image = shares.iloc[np.argsort(codes, kind="stable")]
    ax = ax or _new_axes()[0]
    drawn = ax.imshow(image.to_numpy().T, aspect="auto", interpolation="nearest", vmin=0)
    ends = np.cumsum(sizes) - 0.5
    for end in ends[:-1]:
        ax.axvline(end, color="white", linewidth=1)
    crowded = len(names) * max(map(len, names)) > 50
    ax.set_xticks(ends - sizes / 2, names, rotation=90 if crowded else 0)
    ax.set_yticks(range(image.shape[1]), [_literal(name) for name in image.columns])
    ax.set_xlabel("Class" if by == "class" else "Rows, by class")
    ax.set_title(f"What each {by}'s metric looks at")
    ax.figure.colorbar(drawn, ax=ax, label="Attribution")
    return ax


def convergence(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """Draw how far the objective was from its final value each time the solver looked.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> model = mp.recipe("isd-l1").fit(*load_iris(return_X_y=True))
        >>> mp.plot.convergence(model).get_title()
        'Objective ... certified'
    """
    solution = fitted(model)[1].solution
    gaps = np.abs(np.array(solution.history) - solution.objective) / max(1, abs(solution.objective))
    shown = np.flatnonzero(gaps > 1e-14)
    ax = ax or _new_axes()[0]
    ax.axhline(model.certificate_.tol, color="0.4", linestyle="--", label="Certificate's tolerance")
    ax.semilogy(shown + 1, gaps[shown], marker="o", markersize=3, label="Objective")
    ax.locator_params(axis="x", integer=True)
    if not len(shown):
        ax.set_xticks([])
        note = "The solver recorded no earlier steps"
        ax.text(0.5, 0.75, note, ha="center", transform=ax.transAxes)
    ax.set(xlabel="Check of the solver", ylabel="Relative distance from the final objective")
    verdict = "certified" if model.certificate_.ok else "not certified"
    title = f"Objective {solution.objective:.6g} at iteration {solution.n_iter}, {verdict}"
    ax.set_title(title if model.certificate_.residuals else "There was nothing to solve")
    ax.legend()
    return ax


def critical_difference(
    comparison: "Comparison", *, level: float = 0.05, ax: "Axes | None" = None
) -> "Axes":
    """Draw the methods' mean ranks, as a critical-difference diagram (Demšar, 2006).

    A thick bar joins methods of which no two differ at the `level`, by `comparison.wilcoxon`.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> methods = {name: mp.recipe(name) for name in ("scatter", "euclidean")}
        >>> sets = {"iris": load_iris(return_X_y=True)}
        >>> found = mp.model_selection.compare(methods, sets, n_repeats=2, verbose=False)
        >>> len(mp.plot.critical_difference(found).texts)
        2
    """
    ranks, ax, bars = comparison.ranks.sort_values(), ax or _new_axes()[0], list[list[int]]()
    differ, count = comparison.wilcoxon.loc[ranks.index, ranks.index].to_numpy() < level, len(ranks)
    for first in range(count):
        last = max(j for j in range(first, count) if not differ[first : j + 1, first : j + 1].any())
        bars += [[first, last]] * (last > max(first, bars[-1][1] if bars else 0))
    for row, ends in enumerate(bars):
        ax.plot(ranks.iloc[ends] + [-0.02, 0.02], [(row + 1) / 3] * 2, color="C3", lw=4, zorder=3)
    for place, (name, rank) in enumerate(ranks.items()):
        left, depth = place < count / 2, len(bars) / 3 + 1 + min(place, count - 1 - place)
        edge = 0.8 if left else count + 0.2
        ax.plot([rank, rank, edge], [0, depth, depth], color="0.2", linewidth=1)
        ax.text(edge, depth, f" {_literal(name)} ", ha="right" if left else "left", va="center")
    ax.set(xlim=(0.8, count + 0.2), ylim=(len(bars) / 3 + count / 2 + 1, 0), title="Mean rank")
    ax.set(xticks=range(1, count + 1), yticks=[])
    ax.xaxis.tick_top()
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    return ax


@dataclass(frozen=True, kw_only=True)
class _View:
    """The fitted rows in a plane.

    Attributes:
        features: The preprocessed rows.
        points: Their places in the plane.
        spans: The length of each axis.
        steps: By row and axis, the change in the basis's coordinates over one span.
        labels: The names of the axes.
    """

    features: Floats
    points: Floats
    spans: Floats
    steps: Floats
    labels: list[str]


def _view(model: Model, X: Any, columns: Sequence[str | int] | None) -> _View:
    encoder, result = fitted(model)
    raw, projection = encoder.read(X), result.projection
    features = encoder.scale(raw)
    if len(raw) != len(result.y) or not np.allclose(projection(features), result.field.points):
        raise InputError("X must be the rows that the model was fitted on, in the same order.")
    if features.shape[1] < 2:
        raise InputError("A 2-D view needs two features. Use metricprop.plot.weights.")
    numeric = [c.name for c in encoder.columns if c.kind == "number"]
    if columns is None and len(numeric) == features.shape[1] == 2:
        columns = numeric
    if columns is None:
        centred = features - features.mean(axis=0)
        directions = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1].T
        points, labels = centred @ directions.T, ["Principal component 1", "Principal component 2"]
        spans = _spans(points)
        moves = np.broadcast_to(directions * spans[:, None], (len(points), *directions.shape))
    else:
        names = [column.name for column in encoder.columns]
        by_position: dict[str | int, str] = dict(enumerate(names))
        labels = [by_position.get(column, str(column)) for column in columns]
        if len(labels) != 2 or len(set(labels) & set(numeric)) != 2:
            raise InputError(f"columns must be two numeric columns. {suggest(columns, numeric)}")
        chosen = np.searchsorted(encoder.sources, [names.index(label) for label in labels])
        raw = encoder.without_gaps(raw)
        points = raw[:, chosen]
        spans = _spans(points)
        # Scaling by rank is not linear, so each row's slope is measured over a short step.
        nudges = (np.arange(raw.shape[1]) == chosen[:, None]) * spans[:, None] / 20
        moves = 10 * np.stack([encoder.scale(raw + n) - encoder.scale(raw - n) for n in nudges], 1)
    steps = np.stack([moves[:, axis] @ projection.matrix for axis in range(2)], axis=1)
    return _View(features=features, points=points, spans=spans, steps=steps, labels=labels)


def _spans(points: Floats) -> Floats:
    spans = np.ptp(points, axis=0)
    return np.where(spans > 0, spans, 1.0)


def _spread(points: Floats, count: int) -> Ints:
    """Choose rows one by one, each as far as can be from those before."""
    chosen = [int(((points - points.mean(axis=0)) ** 2).sum(axis=1).argmin())]
    gaps = ((points - points[chosen[0]]) ** 2).sum(axis=1)
    while len(chosen) < count and gaps.max() > 0:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
    return np.array(chosen)


def _classes(model: Model) -> tuple[Ints, list[str]]:
    """Return each fitted row's given or inferred class, and the names of the classes."""
    if not isinstance(model, MetricPropagation):
        codes, values = slices(model.transduction_), model.transduction_
        ranges = (values[codes == code] for code in range(codes.max() + 1))
        return codes, [f"{own.min():.3g} to {own.max():.3g}" for own in ranges]
    if not len(model.classes_):
        return np.zeros(len(model.field_.points), np.intp), ["all rows"]
    return model.label_distributions_.argmax(axis=1), [_literal(name) for name in model.classes_]


def _scatter(ax: "Axes", model: Model, view: _View, *, legend: bool, alpha: float = 0.8) -> Floats:
    """Draw the rows, large if their label was given, and return their colours."""
    from matplotlib import colormaps
    from matplotlib.lines import Line2D

    codes, names = _classes(model)
    few = len(names) <= 10
    places = np.arange(len(names)) if few else np.linspace(0.03, 0.97, len(names))
    palette = np.asarray(colormaps["tab10" if few else "turbo"](places))
    sizes = np.where(fitted(model)[1].y >= 0, 20, 5)
    x, y = view.points.T[:2]
    ax.scatter(x, y, c=palette[codes], s=sizes, alpha=alpha, linewidths=0)
    ax.set(xlabel=_literal(view.labels[0]), ylabel=_literal(view.labels[1]))
    if legend and 1 < len(names) <= _MOST_CLASSES_NAMED:
        keys = [(colour, 5.0) for colour in palette] + [("0.4", 5.0), ("0.4", 2.0)]
        dots = [Line2D([], [], color=c, marker="o", markersize=s, linestyle="") for c, s in keys]
        texts = [*names, "label given", "label inferred"]
        ax.legend(dots, texts, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return palette[codes]


def _new_axes(count: int = 1) -> "list[Axes]":
    require("matplotlib", "A plot")
    from matplotlib import pyplot

    size = (2.5 + 5 * count, 5.2)
    _, axes = pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)
    return list(axes[0])


def _literal(name: object) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return str(name).replace("$", r"\$")
