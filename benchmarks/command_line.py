"""Takes every data set of a folder through `metricprop label` and `metricprop evaluate`.

    python benchmarks/command_line.py FOLDER [--sets anneal,vote] [--folds 5]

The folder's index.csv gives each set's name, file, target and columns to drop (with ; between).
`label` gets the file itself, whose cells it must keep, and a CSV copy that has a third of the
labels, whose gaps it must fill. The exit status is 1 if any set fails.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from metricprop.labelling.files import read_table


def run(*arguments: object) -> str:
    command = [sys.executable, "-m", "metricprop", *map(str, arguments), "--quiet"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    print(done.stderr, end="", file=sys.stderr)
    done.check_returncode()
    return done.stdout


def check(file: Path, target: str, drop: list[str], folds: int, scratch: Path) -> list[str]:
    """Return one set's cells of the table, or raise if a command fails or changes the data."""
    flags = ["--target", target, *(f"--drop={name}" for name in drop)]
    original = read_table(file)
    given = original[target].notna()
    run("label", file, *flags, "--output", whole := scratch / f"whole{file.suffix}")
    kept = read_table(whole)[original.columns]
    assert kept[target].notna().all()
    pd.testing.assert_frame_equal(kept.drop(columns=target), original.drop(columns=target))
    pd.testing.assert_series_equal(kept[target][given], original[target][given])

    hidden = np.random.default_rng(0).random(len(original)) < 2 / 3
    hidden &= original.drop(columns=target).notna().any(axis=1)  # an empty row would be skipped
    original.assign(**{target: original[target].mask(hidden)}).to_csv(
        scratch / "part.csv", index=False
    )
    run("label", scratch / "part.csv", *flags, "--output", scratch / "filled.csv")
    filled = pd.read_csv(scratch / "filled.csv", dtype={target: str}, keep_default_na=False)
    wrong = (filled[target] != original[target].astype(str)) & given
    assert (filled[f"{target}_filled"] == (hidden | ~given)).all()
    assert not wrong[~hidden].any()

    result = json.loads(run("evaluate", file, *flags, "--folds", folds, "--json"))
    scored = hidden & given
    figures = [
        wrong[scored].mean(),
        1 - filled[f"{target}_confidence"][scored].mean(),
        result["model"]["error"],
        result["euclidean"]["error"],
    ]
    certified = f"{result['model']['certified']} of {folds}"
    return [f"{len(original):,}", *(f"{figure:.3f}" for figure in figures), certified]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", help="names with commas between; by default all")
    parser.add_argument("--folds", type=int, default=5)
    options = parser.parse_args()
    with (options.folder / "index.csv").open(encoding="utf-8", newline="") as index:
        entries = {entry["name"]: entry for entry in csv.DictReader(index)}
    print(
        "| Set | Rows | `label` error | 1 - confidence | `evaluate` error | Euclidean | Certified |"
    )
    print("|---|---|---|---|---|---|---|")
    failures = 0
    for name in options.sets.split(",") if options.sets else entries:
        entry = entries[name]
        drop = [column for column in entry["drop"].split(";") if column]
        with tempfile.TemporaryDirectory() as scratch:
            try:
                file = options.folder / entry["file"]
                cells = check(file, entry["target"], drop, options.folds, Path(scratch))
            except (AssertionError, subprocess.CalledProcessError) as error:
                cells, failures = [f"FAILED: {error!r}"], failures + 1
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
