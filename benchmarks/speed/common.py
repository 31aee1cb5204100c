"""Data and clocks for the speed benchmarks."""

import re
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor
from sklearn.datasets import load_wine

import metricprop as mp

MARGINS = {"basis": "discriminant", "loss": "pair"}
"""A method whose work is its margin problem: it makes no guess, and has a ridge."""


@dataclass
class Bench:
    sources: dict
    chosen: list[str]
    output: Path
    wide: Path

    def load(self, name):
        """Return a set, its labels with a random third hidden, and its true labels."""
        dataset = self.sources[name].load()
        return dataset.X, hide(dataset.y), dataset.y

    def load_wide(self, name):
        """Return a set of the folder `wide`, and its labels."""
        table = pd.read_parquet(self.wide / f"{name}.parquet")
        truth = pd.factorize(table.pop("target"))[0]
        return table.to_numpy(float), truth

    def sets(self, fewest=0, most=np.inf):
        for name in self.chosen or self.sources:
            X, y, truth = self.load(name)
            if fewest <= len(y) <= most:
                yield name, X, y, truth


def hide(truth, share=1 / 3):
    return np.where(np.random.default_rng(0).random(len(truth)) < share, np.nan, truth)


def error(labels, y, truth):
    return float((labels != truth)[np.isnan(y)].mean())


def timed(function, repeats=1):
    """Return the median seconds of some calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start, result = time.perf_counter(), function()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def warm_up(model):
    """Load the compiled kernels, which is no part of any fit but the first."""
    return model.fit(*load_wine(return_X_y=True))


def alone(function, *arguments):
    """Call a function in a new process, and return its result and that process's peak MB."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    warnings.simplefilter("ignore")
    result = function(*arguments)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return result, peak * 1024 / 1e6


def fit_alone(X, y, truth, recipe="default", repeats=1, **settings):
    """Fit in a new process, and return the seconds, its peak MB, the error and the verdict."""
    (seconds, outcome), peak = alone(_fit, X, y, truth, recipe, repeats, settings)
    return seconds, peak, *outcome


def _fit(X, y, truth, recipe, repeats, settings):
    new = mp.MetricPropagationRegressor if recipe == "regressor" else partial(mp.recipe, recipe)
    warm_up(new(**settings))

    def fit():
        model = new(**settings).fit(X, y)
        return error(model.transduction_, y, truth), model.certificate_.ok

    return timed(fit, repeats)
