"""Pieces of a page, as elements. Their text is escaped when the tree is written."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.errors import printable

Content = Element | str

_SIDE, _MARGIN = 400, 8
_BINS = 10
# Okabe and Ito's, which most colour-blind people can tell apart too.
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#888888"
_GOLDEN_ANGLE = 137.5  # degrees of hue: each colour falls far from all the earlier ones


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
    marks.append(
        tag("text", "Right", transform="translate(-38 100) rotate(-90)", text_anchor="middle")
    )
    for inside in (bins == number for number in np.unique(bins)):
        x, y = confidence[inside].mean(), right[inside].mean()
        tip = tag("title", f"{inside.sum():,} rows: {x:.0%} confident, {y:.0%} right")
        radius = f"{2 + 10 * inside.mean() ** 0.5:.1f}"
        place = {"cx": f"{200 * x:.1f}", "cy": f"{200 - 200 * y:.1f}"}
        marks.append(tag("circle", tip, r=radius, fill=colour(0), class_="faint", **place))
    return tag("svg", *marks, viewBox="-55 -20 280 260", role="img", aria_label="Reliability")
