"""The page that `review --html` writes. It has no script, and loads nothing."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE

from metricprop._engine import FitResult
from metricprop._estimator import MetricPropagation, fitted
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.atomic import atomic_write
from metricprop._runtime.errors import printable
from metricprop._runtime.threads import library_threads
from metricprop.labelling._evaluation import TooFewLabelsError, evaluate
from metricprop.labelling._output import Output
from metricprop.labelling._regions import Region, find_regions
from metricprop.labelling._report import DETAILS, laid_out, verdict
from metricprop.labelling._training import Training
from metricprop.labelling._worksheet import summary

_MOST_DOTS, _MOST_TASKS, _COLUMNS = 1_500, 100, 4
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.5rem }
section { overflow-x: auto }
.beside { display: flex; flex-wrap: wrap; gap: 1rem 3rem; align-items: start }
figure { flex: 1 1 18rem; max-width: 29rem; margin: 0 }
svg text { font-size: 10px; fill: currentColor }
.faint { opacity: 0.6 }
.solid { stroke: CanvasText; stroke-width: 0.6 }
table { border-collapse: collapse }
th, td { padding: 0.3rem 1rem 0.3rem 0; text-align: left; vertical-align: top }
tr { border-bottom: 1px solid #8884 }
.key { display: inline-block; margin-right: 1rem }
.key i { display: inline-block; padding: 0.35em; margin-right: 0.3em; border-radius: 50% }
.bar { min-width: 12rem; margin: 2px 0; padding: 0 0.3rem;
       background: linear-gradient(to right, #48d6 var(--share), #8881 var(--share)) }
"""
Content = Element | str

_SIDE, _MARGIN = 400, 8
_BINS = 10
# Okabe and Ito's, which most colour-blind people can tell apart too.
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#888888"
_GOLDEN_ANGLE = 137.5  # degrees of hue: each colour falls far from all the earlier ones


def write_page(
    output: Output, model: MetricPropagation, data: Training, sheet: pd.DataFrame
) -> None:
    """Write a map, the regions, the held-out errors and the work in a sheet, by its row numbers."""
    seed = model.random_state
    shown = np.sort(np.random.default_rng(seed).permutation(len(data.y))[:_MOST_DOTS])
    parts = find_regions(model, shown, fitted(model)[0].read(data.X.iloc[shown]))
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title := f"Review of {data.target}"),
        tag("style", _STYLE),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("p", f"{data}. {summary(sheet)}"),
        tag("p", "This page holds values and labels of single rows. Share it as the table."),
        _tasks(sheet),
        _maps(model, data, sheet, shown, parts),
        _columns(parts, len(shown)),
        *_errors(model, data, seed),
    )
    text = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    with output.writing(), atomic_write(output.path) as stream:
        stream.write(f"<!doctype html>\n{text}\n".encode(errors="replace"))


def _maps(
    model: MetricPropagation, data: Training, sheet: pd.DataFrame, shown: Ints, parts: list[Region]
) -> Element:
    places = _embed(fitted(model)[1], shown, model.random_state, model.n_jobs)
    classes, given = model.label_distributions_[shown].argmax(axis=1), data.y.notna().iloc[shown]
    region = np.empty(len(data.y), np.intp)
    for number, part in enumerate(parts):
        region[part.rows] = number
    tips = [
        f"Row {sheet.index[row]}: {'' if known else 'perhaps '}{label}"
        for row, known, label in zip(shown, given, model.classes_[classes], strict=True)
    ]

    def figure(title: str, groups: Ints, names: Iterable[object]) -> Element:
        keys = (key(number, str(name)) for number, name in enumerate(names))
        return tag("figure", scatter(title, places, groups, given, tips), tag("figcaption", *keys))

    by_class = figure("Map by class", classes, model.classes_)
    titles = [f"Region {n + 1}" for n in range(len(parts))]
    by_region = figure("Map by region", region[shown], titles)
    text = (
        f"{len(shown):,} rows, placed by t-SNE so that those which are near under the learned "
        "metrics are near here. Ringed dots have a given label. The metrics draw each class "
        "together, so the gaps do not show how right the guesses are."
    )
    return _section("Map", text, tag("div", by_class, by_region, class_="beside"))


def _embed(result: FitResult, rows: Ints, seed: int, n_jobs: int | None) -> Floats:
    field = result.field.take(rows)
    distances = np.sqrt(field.pairwise(field.as_queries(result.backend), "symmetric"))
    perplexity = min(30, (len(rows) - 1) / 3)
    tsne = TSNE(metric="precomputed", init="random", perplexity=perplexity, random_state=seed)
    with library_threads(n_jobs):
        return np.asarray(tsne.fit_transform(distances), np.float64)


def _columns(parts: list[Region], count: int) -> Element:
    rows: list[list[Content]] = []
    for number, part in enumerate(parts):
        largest = part.shares.head(_COLUMNS)
        bars = [bar(share, f"{name}: {share:.0%}") for name, share in largest.items()]
        rule = tag("div", *(tag("div", text) for text in part.conditions or ["All rows"]))
        size = f"{len(part.rows) / count:.0%}"
        rows.append([key(number, f"Region {number + 1}"), rule, size, tag("div", *bars)])
    text = "Each row has its own metric. These are the columns with the largest shares in them."
    return _section("What matters where", text, table(["", "Where", "Rows", "Columns"], *rows))


def _errors(model: MetricPropagation, data: Training, seed: int) -> list[Element]:
    try:
        found = evaluate(model, data.X, data.y, seed=seed, **data.arguments)
    except TooFewLabelsError:
        return [_section("Errors", "There are too few labels to hide some and test on them.")]
    results, figures, held = found.to_dict(), found.model, found.held_out
    text = (
        f"Hidden a part at a time, {figures['wrong']:,} of {figures['tested']:,} labels were "
        f"guessed wrongly. {verdict(results['shift']) if results['shift'] else ''}"
    )
    *tables, by_confidence = (table(*laid_out(DETAILS[name], results[name])) for name in DETAILS)
    right = np.asarray(held["answer"] == held["truth"], np.float64)
    chart = tag("figure", reliability(held["confidence"].to_numpy(), right))
    return [
        _section("Errors by class", text, tag("div", *tables, class_="beside")),
        _section(
            "Confidence",
            "The same guesses, grouped by confidence. Dots below the line were too sure.",
            tag("div", chart, by_confidence, class_="beside"),
        ),
    ]


def _tasks(sheet: pd.DataFrame) -> Element:
    tasks = sheet.dropna(subset="order").sort_values("order")
    first = tasks.groupby("review").head(_MOST_TASKS)
    rows = [[*map(str, row)] for row in first[["review", "reason"]].itertuples()]
    text = f"{len(first):,} of the {len(tasks):,} rows that are marked in the table."
    return _section("To do", text, table(["Row", "Task", "Reason"], *rows))


def _section(title: str, text: str, *content: Element) -> Element:
    return tag("section", tag("h2", title), tag("p", text), *content)


def tag(name: str, /, *content: Content, **attributes: object) -> Element:
    """Return an element of text or of others. In an attribute's name `_` is `-`, unless last."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, named)
    element.text = printable("".join(piece for piece in content if isinstance(piece, str)))
    element.extend(piece for piece in content if not isinstance(piece, str))
    return element


def colour(number: int) -> str:
    """Return the colour of a class or a region."""
    if number < len(_COLOURS):
        return _COLOURS[number]
    return f"hsl({(210 + number * _GOLDEN_ANGLE) % 360:.0f} 70% {(42, 58, 30)[number % 3]}%)"


def key(number: int, text: str) -> Element:
    """Return a text behind a dot of its colour."""
    dot = tag("i", style=f"background:{colour(number)}")
    return tag("span", dot, tag("bdi", text), class_="key")


def bar(share: float, text: str) -> Element:
    """Return a text on a bar."""
    return tag("div", tag("bdi", text), class_="bar", style=f"--share:{share:.0%}")


def table(head: Sequence[str], *rows: Sequence[Content]) -> Element:
    """Return a table."""
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("tr", *(tag("th", name) for name in head)), *body)


def scatter(
    title: str, places: Floats, groups: Iterable[int], solid: Iterable[bool], tips: Iterable[str]
) -> Element:
    """Return dots in the colours of their groups, each with a text that the pointer shows."""
    places = places - places.min(axis=0)
    places = _MARGIN + (_SIDE - 2 * _MARGIN) * places / (places.max() or 1.0)
    dots = [
        tag(
            "circle", tag("title", tip), cx=f"{x:.1f}", cy=f"{y:.1f}", r=3.2 if full else 2.2,
            fill=colour(group), class_="solid" if full else "faint",
        )
        for (x, y), group, full, tip in zip(places, groups, solid, tips, strict=True)
    ]  # fmt: skip
    dots.sort(key=lambda dot: dot.get("class") == "solid")
    return tag("svg", *dots, viewBox=f"0 0 {_SIDE} {_SIDE}", role="img", aria_label=title)


def reliability(confidence: Floats, right: Floats) -> Element:
    """Return the share that is right against the confidence, in bins whose area is their size."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    marks = [tag("path", d="M0 0V200H200M0 200L200 0", fill="none", stroke="grey")]
    for share in (0, 0.5, 1):
        marks.append(tag("text", f"{share:.0%}", x=200 * share, y=216, text_anchor="middle"))
        marks.append(tag("text", f"{share:.0%}", x=-6, y=204 - 200 * share, text_anchor="end"))
    marks.append(tag("text", "Confidence", x=100, y=232, text_anchor="middle"))
    upright = "translate(-38 100) rotate(-90)"
    marks.append(tag("text", "Right", transform=upright, text_anchor="middle"))
    for inside in (bins == number for number in np.unique(bins)):
        x, y = confidence[inside].mean(), right[inside].mean()
        tip = tag("title", f"{inside.sum():,} rows: {x:.0%} confident, {y:.0%} right")
        radius = f"{2 + 10 * inside.mean() ** 0.5:.1f}"
        place = {"cx": f"{200 * x:.1f}", "cy": f"{200 - 200 * y:.1f}"}
        marks.append(tag("circle", tip, r=radius, fill=colour(0), class_="faint", **place))
    return tag("svg", *marks, viewBox="-55 -20 280 260", role="img", aria_label="Reliability")
