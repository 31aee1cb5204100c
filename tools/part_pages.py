"""Writes a page for each built-in part, from its docstring: python tools/part_pages.py [FOLDER]"""

import inspect
import sys
import warnings
from functools import cache
from pathlib import Path

import griffe
import numpy as np

import metricprop as mp
from metricprop._plugins.builtin import metricprop_parts

SLOTS = {
    "pilot": "pilot",
    "basis": "basis",
    "graph": "graph",
    "scheme": "graph__scheme",
    "loss": "loss",
    "penalty": "loss__penalty",
    "shape": "shape",
    "metric_penalty": "metric_penalty",
    "solver": "solver",
    "predictor": "predictor",
    "backend": "backend",
}
NAMES = {kind: [e.name for e in metricprop_parts() if e.kind == kind] for kind in SLOTS}
# The kinds that can refuse each other. All other pairs go together.
PAIRS = {("graph", "scheme"), ("graph", "loss"), ("loss", "penalty"), ("loss", "solver")}
PAIRS |= {("penalty", "solver"), ("scheme", "solver"), ("loss", "shape")}
PAIRS |= {("loss", "metric_penalty"), ("metric_penalty", "solver")}
TASKS = {"classification": mp.MetricPropagation, "regression": mp.MetricPropagationRegressor}
X = np.random.default_rng(0).random((12, 2))
Y = (X[:, 0] > 0.5).astype(float)

NOTICE = "<!-- Made by tools/part_pages.py. Edit the part's docstring. -->"
INDEX = """\
# Built-in parts

A model is [assembled from parts](../choosing.md), one of each kind. Each page below has a part's
formula, its parameters, and what it can be combined with.

| In the formulas | Means |
|---|---|
| `x_i`, `w_i` | row i's coordinates and its weights; `W` holds all rows' weights |
| `D_i(x_j)` | the squared distance from row i to row j, by i's own metric |
| `z`, `phi(z)` | a constraint's value, which is above 0 if it is violated, and its penalty |
| `G`, `E` | the strengths of the graph's edges; `E_ij` is `G_ij` over the root of both rows' sums |

[The margin problem](../methods/margin.md) shows how they fit together. The combinations were found
by fitting each pair of parts, with the loss `pair` and the graph `knn` wherever the pair leaves
those open.
"""


def sections(cls: type) -> list[griffe.DocstringSection]:
    return griffe.Docstring(cls.__doc__ or "").parse("google")


def summary(kind: str, name: str) -> str:
    return inspect.cleandoc(type(mp.create(kind, name)).__doc__).partition("\n")[0]


def meanings(cls: type) -> dict[str, str]:
    """Describe each attribute as the nearest class in the hierarchy does."""
    return {
        attribute.name: " ".join(attribute.description.split())
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("metricprop")
        for section in sections(base)
        if section.kind is griffe.DocstringSectionKind.attributes
        for attribute in section.value
    }


@cache
def tasks(parts: frozenset[tuple[str, str]]) -> list[str]:
    """Return the tasks for which a model with these kinds and names of parts can be fitted."""
    chosen = {"loss": "pair", "graph": "knn", **dict(parts)}
    for outer, inner in (("graph", "scheme"), ("loss", "penalty")):
        if inner in chosen and inner not in mp.create(outer, chosen[outer]).get_params():
            return []
    settings = {SLOTS[kind]: name for kind, name in chosen.items()}
    given = {"affinity": X @ X.T} if chosen["graph"] == "precomputed" else {}
    able = []
    for task, model in TASKS.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                model().set_params(**settings, solver__max_iter=5).fit(X, Y, **given)
        except mp.IncompatibleError:
            continue
        able.append(task)
    return able


def combinations(kind: str, name: str) -> list[str]:
    lines = []
    for other in (k for k in SLOTS if {(kind, k), (k, kind)} & PAIRS):
        names = [n for n in NAMES[other] if tasks(frozenset({(kind, name), (other, n)}))]
        links = ", ".join(f"[`{n}`](../{other}/{n}.md)" for n in names)
        lines.append(f"- **{other.capitalize()}:** {links or 'none'}")
    lines.append(f"- **{'Other parts' if lines else 'Parts'}:** any")
    alone = tasks(frozenset({(kind, name)})) or tasks(frozenset({(kind, name), ("loss", "ismets")}))
    return [*lines, f"- **Tasks:** {' and '.join(alone)}"]


def page(kind: str, name: str) -> str:
    part = mp.create(kind, name)
    text, formula, *_ = sections(type(part))
    assert formula.title == "Formula", f"The {kind} {name!r} has no formula."
    described, defaults = meanings(type(part)), part.get_params(deep=False)
    keys = sorted(defaults, key=list(described).index)  # fails if one is not described
    rows = [f"| `{key}` | `{defaults[key]!r}` | {described[key]} |" for key in keys]
    table = "\n".join(["| Name | Default | Meaning |", "|---|---|---|", *rows])
    usage = f'Choose it with `{SLOTS[kind]}="{name}"`'
    usage += f", and set a parameter with `{SLOTS[kind]}__NAME`." if rows else "."
    blocks = [
        f"# The {kind} `{name}`",
        NOTICE,
        text.value,
        f"```text\n{formula.value.contents}\n```",
        f"The [list of parts](../index.md) explains the symbols. {usage}",
        "## Parameters",
        table if rows else "It has none.",
        "## Combines with",
        "\n".join(combinations(kind, name)),
    ]
    return "\n\n".join(blocks) + "\n"


def index() -> str:
    lines = [INDEX, NOTICE]
    for kind, names in NAMES.items():
        lines += ["", f"## {kind.capitalize()}", "", "| Name | What it does |", "|---|---|"]
        lines += [f"| [`{name}`]({kind}/{name}.md) | {summary(kind, name)} |" for name in names]
    return "\n".join(lines) + "\n"


def main(folder: Path) -> None:
    for kind, names in NAMES.items():
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / kind / f"{name}.md").write_text(page(kind, name), encoding="utf-8")
    (folder / "index.md").write_text(index(), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "parts")
