from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from metricprop._comparison import (
    Answer,
    Cell,
    Dataset,
    Repeats,
    Runner,
    Split,
    Store,
    failures,
    fingerprint,
    measure,
)
from metricprop._comparison import _runs as runs


@dataclass(frozen=True)
class Guess:
    """Always answers one class, and notes the seeds with which it was called."""

    label: int = 0
    version: str = field(default="1", repr=False)
    calls: list = field(default_factory=list, repr=False)

    def __call__(self, task):
        self.calls.append(task.seed)
        return Answer(classes=np.full(len(task.test), [0, 1][self.label]))

    def code(self):
        return self.version


SET = Dataset(name="set", X=np.zeros((40, 1)), y=(np.arange(40) < 10).astype(np.intp))


def cell(method, **changes):
    plain = Cell(study="table", dataset=SET, name="guess", method=method, split=Split(train=0.6))
    return replace(plain, **changes)


@pytest.fixture
def run(tmp_path):
    def run(*cells, repeats=2, caps=(), **options):
        counts = Repeats.parse(repeats, caps, ["set", "table", "curve", "guess", "other"])
        return measure(cells, counts, Runner(store=Store(tmp_path), **options))

    return run


def test_a_stored_run_is_not_made_again(run):
    method = Guess()
    assert run(cell(method))["error"].tolist() == [0.25, 0.25]
    assert len(run(cell(method), cell(method, study="curve"), repeats=3)) == 6
    assert method.calls == [0, 1, 2]


@pytest.mark.parametrize(
    "change",
    [
        {"split": Split(train=0.5)},
        {"dataset": replace(SET, X=np.ones((40, 1)))},
        {"label": 1},
        {"version": "2"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_change_makes_a_run_again(run, change):
    run(cell(Guess()))
    own = change.keys() <= {"label", "version"}
    changed = cell(Guess(**change)) if own else cell(Guess(), **change)
    run(changed)
    assert changed.method.calls == [0, 1]


def test_other_codes_runs_are_used_only_on_request_and_never_silently(run):
    run(cell(Guess()))
    lines, newer = [], Guess(version="2")
    assert run(cell(newer), minutes=0).empty
    assert len(run(cell(newer), keep_stale=True, say=lines.append)) == 2
    assert not newer.calls
    assert "Other code made 2" in lines[-1]


def test_a_fingerprint_ignores_comments_and_layout_but_not_code():
    plain, worded, other = (
        fingerprint.of_sources(source)
        for source in ('"a"\nx = f(1)', '"""b"""\n\nx = f(\n  1,\n)  # why', '"a"\nx = f(2)')
    )
    assert plain == worded != other


def test_a_packages_fingerprint_follows_the_files_that_fit(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "some_package").mkdir()
    prints = []
    for name in ("__init__.py", "plot.py", "_solver.py"):
        (tmp_path / "some_package" / name).write_text("x = 1")
        prints.append(fingerprint.of_modules.__wrapped__("some_package"))
    assert prints[0] == prints[1] != prints[2]


@pytest.mark.parametrize("damage", ["", '{"error": 0.', "[]", "{}"])
def test_a_damaged_record_is_made_again(run, tmp_path, damage):
    method = Guess()
    run(cell(method))
    next(tmp_path.glob("*.json")).write_text(damage)
    assert run(cell(method))["error"].tolist() == [0.25, 0.25]
    assert len(method.calls) == 3


def test_when_time_runs_out_every_cell_has_its_first_runs(run, monkeypatch):
    calls = []
    # Each run takes a minute of this clock.
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 60 * len(calls))})
    monkeypatch.setattr(runs, "time", clock)
    cells = cell(Guess(calls=calls)), cell(Guess(1, calls=calls), name="other")
    lines = []
    results = run(*cells, repeats=30, minutes=4.5, say=lines.append)
    assert results.groupby("method").size().to_dict() == {"guess": 3, "other": 2}
    assert "55 runs to go" in lines[-1]


def test_the_lowest_cap_that_fits_wins(run):
    cells = [
        cell(Guess(), study=study, name=name)
        for study in ("table", "curve")
        for name in ("guess", "other")
    ]
    results = run(*cells, repeats=4, caps=["curve=2", "set:other=3", "guess:curve=0", "set=9"])
    assert results.groupby(["study", "method"]).size().to_dict() == {
        ("table", "guess"): 4,
        ("table", "other"): 3,
        ("curve", "other"): 2,
    }


def test_a_failure_is_reported_tried_again_and_costs_no_other_run(run):
    broken = Guess(7)
    for _ in range(2):
        results = run(cell(broken, name="other"), cell(Guess()))
    assert results["error"].count() == 2
    assert len(broken.calls) == 4
    assert failures(results) == [
        "other failed on set in 2 runs. IndexError: list index out of range"
    ]
