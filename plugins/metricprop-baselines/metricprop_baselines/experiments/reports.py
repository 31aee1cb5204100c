"""Results as CSV and Markdown."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from metricprop.model_selection import statistics
from metricprop_baselines.experiments.papers import Paper


def summarize(results: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Return the mean, standard deviation and count of the errors in each group."""
    errors = results.dropna(subset="error").groupby(list(keys))["error"]
    return errors.agg(mean="mean", std="std", runs="count").reset_index()


def table_one(paper: Paper, results: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each set and method, with the printed error beside ours."""
    table, printed = summarize(results, "dataset", "method"), paper.printed()
    best = {name: among_best(e) for name, e in statistics.errors_by_set(results).items()}
    cells = list(zip(table["dataset"], table["method"], strict=True))
    table["printed"] = [printed.to_dict().get(m, {}).get(name, math.nan) for name, m in cells]
    table["among_best"] = [method in best[name] for name, method in cells]
    return table


def table_one_markdown(paper: Paper, results: pd.DataFrame) -> str:
    """Word Table 1, and the wins, ties and losses that follow from it."""
    table = table_one(paper, results)
    ran = list(table["method"].unique())
    methods = [name for name in dict.fromkeys([*paper.methods, *ran]) if name in ran]
    cells = {(row["dataset"], row["method"]): row for row in table.to_dict("records")}
    rows = []
    for name in table["dataset"].unique():
        rows.append([escape(name) + " (stand-in)" * (name in paper.stand_ins)])
        for cell in (cells.get((name, method)) for method in methods):
            if cell is None:
                rows[-1].append("not run")
                continue
            text = decimals(cell["mean"]) + (f"±{decimals(cell['std'])}" * (cell["runs"] > 1))
            text = f"**{text}**" if cell["among_best"] else text
            printed = "" if math.isnan(cell["printed"]) else f" [{decimals(cell['printed'])}]"
            rows[-1].append(f"{text} ({cell['runs']}){printed}")
    counts = table.groupby("method")["among_best"].sum()
    rows.append(["sets in bold", *(str(counts[method]) for method in methods)])

    own = [name for name in methods if name in paper.tallies]
    tallies = [
        [rival, *(_tally(paper, results, name, rival) for name in own)]
        for rival in methods
        if rival not in own
    ]
    text = (
        f"# {paper.title}: Table 1\n\n"
        "Mean test error ± standard deviation (runs) [the paper's figure]. Bold: a paired t-test "
        "at 95% cannot tell it from the set's least error.\n\n" + markdown(["set", *methods], rows)
    )
    if own and tallies:
        text += (
            "\nWins/ties/losses by the same test, on the splits that both methods ran, over the "
            "sets with at least two [the paper's, over all its sets].\n\n"
            + markdown(["against", *own], tallies)
        )
    return text


def timing_markdown(paper: Paper, results: pd.DataFrame) -> str:
    """Word the paper's claims about time beside our ratios."""
    rows = []
    for claim in paper.timings:
        runs = results[results["dataset"] == claim.dataset] if claim.dataset else results
        ratio, count = time_ratio(runs, claim.slow, claim.fast)
        ours = f"{ratio:.2f}" if count else "not run"
        rows.append(
            [f"{claim.slow} / {claim.fast}", claim.dataset or str(count), ours, claim.ratio]
        )
    return (
        f"# {paper.title}: time\n\nProcessor time of one fit on one thread, tuning left out: the "
        "geometric mean over sets of the ratio of medians.\n\n"
        + markdown(["ratio", "sets", "ours", "printed"], rows)
    )


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Lay out a Markdown table that also reads well as plain text."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines)


def decimals(error: float) -> str:
    """Write an error rate as the papers do: .051."""
    return f"{error:.3f}".removeprefix("0")


def escape(text: str) -> str:
    """Keep a user's name for a set from being read as Markdown."""
    return re.sub(r"([\\`*_|<\[])", r"\\\1", text)


def write(path: Path, content: str | pd.DataFrame) -> None:
    """Write text, or a table as CSV."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False, float_format="%.6g", lineterminator="\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())


def _tally(paper: Paper, results: pd.DataFrame, name: str, rival: str) -> str:
    printed = paper.tallies[name].get(rival)
    return statistics.win_tie_loss(results, name, rival) + (f" [{printed}]" if printed else "")


def among_best(errors: pd.DataFrame) -> set[str]:
    """Return the methods that a test cannot tell from the one of least mean error."""
    best = str(errors.mean().idxmin())
    return {name for name in errors.columns if statistics.compare(errors, best, name) in (0, -1)}


def time_ratio(results: pd.DataFrame, slow: str, fast: str) -> tuple[float, int]:
    """Return the geometric mean over sets of the ratio of median fit times, and how many sets."""
    seconds = results.groupby(["dataset", "method"])["seconds"].median().unstack()
    if slow not in seconds or fast not in seconds:
        return np.nan, 0
    ratios = (seconds[slow] / seconds[fast]).dropna().to_numpy()
    return (float(np.exp(np.log(ratios).mean())) if len(ratios) else np.nan), len(ratios)
