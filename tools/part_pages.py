"""Writes a page for each built-in part, from its docstring: python tools/part_pages.py [FOLDER]"""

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

A model is [assembled from parts](../choosing.md), one of each kind. Each has its formula here, its
parameters, and what it cannot be combined with. Set a parameter as in `loss__lam=10`.

| In the formulas | Means |
|---|---|
| `x_i`, `w_i` | row i's coordinates and its weights; `W` holds all rows' weights |
| `D_i(x_j)` | the squared distance from row i to row j, by i's own metric |
| `z`, `phi(z)` | a constraint's value, which is above 0 if it is violated, and its penalty |
| `G`, `E` | the strengths of the graph's edges; `E_ij` is `G_ij` over the root of both rows' sums |

[The margin problem](../methods/margin.md) shows how they fit together. Any two parts are tried
with the loss `pair` and the graph `knn`, wherever they leave those open.
"""


def sections(cls: type) -> list[griffe.DocstringSection]:
    return griffe.Docstring(cls.__doc__ or "").parse("google")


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


def refusals(kind: str, name: str) -> str:
    """Name the parts that do not go with this one, and any task that it cannot serve."""
    sentences = []
    for other in (k for k in SLOTS if {(kind, k), (k, kind)} & PAIRS):
        able = [n for n in NAMES[other] if tasks(frozenset({(kind, name), (other, n)}))]
        unable, noun = [n for n in NAMES[other] if n not in able], other.replace("_", " ")
        if not able:
            sentences.append(f"No {noun} applies.")
        elif len(able) < len(unable):
            sentences.append(f"The {noun} must be `{'` or `'.join(able)}`.")
        elif unable:
            sentences.append(f"The {noun} cannot be `{'` or `'.join(unable)}`.")
    alone = tasks(frozenset({(kind, name)}))
    return " ".join(sentences + [f"It is for {task} only." for task in alone if len(alone) == 1])


def section(kind: str, name: str) -> str:
    part = mp.create(kind, name)
    text, formula, *_ = sections(type(part))
    assert formula.title == "Formula", f"The {kind} {name!r} has no formula."
    described, defaults = meanings(type(part)), part.get_params(deep=False)
    keys = sorted(defaults, key=list(described).index)  # fails if one is not described
    parameters = "\n".join(f"- `{key}={defaults[key]!r}`: {described[key]}" for key in keys)
    blocks = text.value, f"```text\n{formula.value.contents}\n```", parameters, refusals(kind, name)
    return "\n\n".join(filter(None, [f"## `{name}`", *blocks]))


def page(kind: str) -> str:
    usage = f"Name one as `{SLOTS[kind]}`. The [list of parts](index.md) explains the symbols."
    parts = [section(kind, name) for name in NAMES[kind]]
    return "\n\n".join([f"# {title(kind)}", NOTICE, usage, *parts]) + "\n"


def title(kind: str) -> str:
    return kind.replace("_", " ").replace("backend", "back end").capitalize()


def index() -> str:
    lines = [INDEX, NOTICE, "", "| Kind | Parts |", "|---|---|"]
    for kind, names in NAMES.items():
        links = ", ".join(f"[`{name}`]({kind}.md#{name})" for name in names)
        lines.append(f"| {title(kind)} | {links} |")
    return "\n".join(lines) + "\n"


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for kind in NAMES:
        (folder / f"{kind}.md").write_text(page(kind), encoding="utf-8")
    (folder / "index.md").write_text(index(), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "parts")
