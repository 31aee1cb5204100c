import importlib
import sys
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from threading import Lock

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer

import metricprop as mp
from metricprop.model_selection import (
    Answer,
    Cell,
    Dataset,
    Runner,
    Split,
    _fingerprint,
    _runs as runs,
    failures,
)
from metricprop.model_selection._fingerprint import fingerprint
from metricprop_baselines.experiments.methods import Recipe
from metricprop_baselines.experiments.reproduce import capped


@dataclass(frozen=True)
class Guess:
    """Always answers one class, and notes the seeds with which it was called."""

    label: int = 0
    calls: list = field(default_factory=list)

    def __call__(self, task):
        self.calls.append(task.seed)
        return Answer(found=np.full(len(task.test), [0, 1][self.label]))

    def __getstate__(self):
        return {"label": self.label}


SET = Dataset(name="set", X=np.zeros((40, 1)), y=(np.arange(40) < 10).astype(np.intp))


def cell(method, **changes):
    plain = Cell(study="table", dataset=SET, name="guess", method=method, split=Split(train=0.6))
    return replace(plain, **changes)


@pytest.fixture
def run(tmp_path):
    def run(*cells, repeats=2, caps=(), **options):
        counts = capped(repeats, caps, ["set", "table", "curve", "guess", "other"])
        return Runner(store=tmp_path, **options)(cells, counts)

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
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_change_makes_a_run_again(run, change):
    run(cell(Guess()))
    own = "label" in change
    changed = cell(Guess(**change)) if own else cell(Guess(), **change)
    run(changed)
    assert changed.method.calls == [0, 1]


def test_other_versions_runs_are_used_only_on_request_and_never_silently(run, monkeypatch, capsys):
    run(cell(Guess()))
    monkeypatch.setattr(mp, "__version__", "99")
    monkeypatch.setattr(_fingerprint, "_version", _fingerprint._version.__wrapped__)
    newer = Guess()
    assert run(cell(newer), minutes=0).empty
    assert len(run(cell(newer), keep_stale=True)) == 2
    assert not newer.calls
    assert "Other versions made 2 of them, which are used" in capsys.readouterr().err
    run(cell(newer))
    assert newer.calls == [0, 1]


OWN_CODE = """
SHIFT = 11
COLUMNS = [18]

def helper(x):
    return x + 12

def function(x, scale=13):
    return [helper(each) * scale + SHIFT + 14 for each in x]

class Base:
    LIMIT = 15

    @staticmethod
    def fit(x):
        return function(x)[16]

class Own(Base):
    @property
    def size(self):
        return 17
"""


@pytest.mark.parametrize(
    ("number", "place"), [*product(range(11, 18), ["prompt", "file"]), (18, "file")]
)
def test_any_edit_to_the_users_code_changes_the_fingerprint(number, place, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def of(source):
        if place == "prompt":
            exec(source, names := {"__name__": "typed"})
            return fingerprint(names["Own"]())
        (tmp_path / "own_code.py").write_text(source)
        importlib.invalidate_caches()
        try:
            return fingerprint(importlib.import_module("own_code").Own())
        finally:
            del sys.modules["own_code"]

    assert of(OWN_CODE) == of(OWN_CODE) != of(OWN_CODE.replace(str(number), "100"))


@pytest.mark.parametrize("wrap", [lambda f: f, partial, make_scorer])
def test_functions_of_one_name_are_told_apart_inside_other_objects(wrap):
    first, same, other = (lambda y, z: 1), (lambda y, z: 1), (lambda y, z: 2)
    assert fingerprint(wrap(first)) == fingerprint(wrap(same)) != fingerprint(wrap(other))


def test_a_recipe_is_known_by_what_its_name_stands_for():
    found = []
    for k in (1, 1, 2):
        mp.register("recipe", "mine", {"predictor": "knn", "predictor__n_neighbors": k})
        found.append(fingerprint(Recipe("mine")))
    assert found[0] == found[1] != found[2]


def test_a_frame_is_known_by_its_contents_and_the_unreadable_by_nothing():
    whole = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    assert fingerprint(whole) == fingerprint(whole[["a"]].assign(b=whole["b"]))
    assert fingerprint(whole) != fingerprint(whole.replace(4.0, 5.0))
    assert fingerprint(lock := Lock()) != fingerprint(lock)


@pytest.mark.parametrize("damage", ["", '{"error": 0.', "[]", "{}"])
def test_a_damaged_record_is_made_again(run, tmp_path, damage):
    method = Guess()
    run(cell(method))
    next(tmp_path.glob("*.json")).write_text(damage)
    assert run(cell(method))["error"].tolist() == [0.25, 0.25]
    assert len(method.calls) == 3


def test_when_time_runs_out_every_cell_has_its_first_runs(run, monkeypatch, capsys):
    calls = []
    # Each run takes a minute of this clock.
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 60 * len(calls))})
    monkeypatch.setattr(runs, "time", clock)
    cells = cell(Guess(calls=calls)), cell(Guess(1, calls=calls), name="other")
    results = run(*cells, repeats=30, minutes=4.5)
    assert results.groupby("method").size().to_dict() == {"guess": 3, "other": 2}
    assert "55 runs to go" in capsys.readouterr().err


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
