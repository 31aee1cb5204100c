"""The examples of the last release's manual, run against today's package.

`.ci/released` runs this, with that release's files in the folder that RELEASED names. Each page's
Python and `metricprop` commands run in order, beside small tables of the names that they use.
"""

import os
import re
import runpy
import shlex
from contextlib import ExitStack
from importlib.metadata import metadata
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest

from metricprop._cli import main

RELEASED = Path(os.environ["RELEASED"])
BLOCKS = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    path.relative_to(RELEASED).as_posix(): path.read_text("utf-8")
    for path in sorted([*RELEASED.rglob("*.md"), *RELEASED.glob("examples/*.py")])
}


def script(page):
    text = PAGES[page]
    if page.endswith(".py"):
        return text
    blocks = BLOCKS.findall(text)
    return "\n".join(code if kind == "python" else commands(code) for kind, code in blocks)


def commands(block):
    """Keep ours. Installing and testing packages is the job of `.ci/packages`."""
    lines = re.findall(r"(?:^|\$ |/bin/)metricprop (.*)", block, re.MULTILINE)
    return "\n".join(f"run_command({line!r})" for line in lines)


def run_command(line):
    words = shlex.split(line)
    if words[0] == "reproduce":  # in seconds and not hours
        words += ["--repeats", "1", "--parts", "table", "--methods", "EUCLID,ISD-L2", "--jobs", "1"]
    with ExitStack() as stack:
        if "--scheduler" in words:
            cluster = distributed.LocalCluster(
                host="127.0.0.1", protocol="tcp", processes=False, dashboard_address=None
            )
            words[words.index("--scheduler") + 1] = stack.enter_context(cluster).scheduler_address
        with pytest.raises(SystemExit) as stop:
            main(words)
    assert stop.value.code == 0, line


@pytest.fixture
def _tables():
    X = np.random.default_rng(0).normal(size=(60, 3)) + np.arange(60)[:, None] % 2
    rows, truth = pd.DataFrame(X).add_prefix("x"), np.array(["ash", "oak"] * 30)
    some = np.where(np.arange(60) % 3, truth, None)
    for folder in ("parts", "more-parts", "data/uci", "data/wide"):
        Path(folder).mkdir(parents=True)
    rows.assign(species=some).to_excel("trees.xlsx", index=False)
    rows.assign(kind=some).to_parquet("parts/0.parquet")
    rows.to_parquet("more-parts/0.parquet")
    for name in ("uci/vote", "wide/corel", "wide/genes-colon"):
        rows.assign(kind=truth).to_csv(f"data/{name}.csv", index=False)


@pytest.mark.usefixtures("_tables")
@pytest.mark.parametrize("page", [page for page in PAGES if script(page).strip()])
def test_the_page_still_runs(page):
    Path("page.py").write_text(script(page), "utf-8")
    runpy.run_path("page.py", {"run_command": run_command}, "__main__")


def test_the_extras_that_it_names_exist():
    named = set(re.findall(r'"(?:\.|metricprop)\[(\w+)\]"', "".join(PAGES.values())))
    assert {"plot"} < named <= set(metadata("metricprop").get_all("Provides-Extra"))
