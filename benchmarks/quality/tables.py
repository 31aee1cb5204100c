"""The data of the quality benchmark: public sets, variations on them, and planted regions."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from metricprop_baselines.experiments import datasets
from scipy.fft import dctn
from sklearn import datasets as bundled

from metricprop import read_table
from metricprop._encode import slices
from metricprop.model_selection import Dataset

SMALL, LARGE, LONG = 1_000, 5_000, 10_000
"""The most rows of a small table, and the rows that are drawn from larger ones."""
USELESS, EVERYDAY, NARROW = 20, 4_000, 16
HELD_OUT = {
    *("australian", "breast-w", "echocardiogram", "heart-statlog", "liver-disorders", "pendigits"),
    *("census", "fetal", "pitches", "telescope", "check-times", "diamond", "traffic", "sms"),
    *("bikes", "concrete", "skillcraft", "krk", "corel", "mnist", "genes-prostate", "wine"),
    *("diagonals", "discs", "sums", "bowls"),
}
"""A third of each kind of table. No setting is chosen by its figures on these."""
_BINNED = {"abalone": 3, "compactiv": 4, "power-plant": 5}  # numeric targets, cut at quantiles


def small(folder: Path) -> list[Dataset]:
    loaded = [source.load() for source in datasets.sources(folder / "uci").values()]
    extra = {"iris": bundled.load_iris, "wine": bundled.load_wine}
    extra["breast-cancer"] = bundled.load_breast_cancer
    loaded += [
        _dataset(name, *load(return_X_y=True, as_frame=True)) for name, load in extra.items()
    ]
    return [dataset for dataset in loaded if len(dataset.y) <= SMALL]


def narrow(folder: Path) -> list[Dataset]:
    """Return the papers' small sets that have few enough features for a full metric in each row."""
    papers = datasets.sources(folder / "uci")
    own = [dataset for dataset in small(folder) if dataset.name in papers]
    return [
        dataset
        for dataset in own
        if dataset.preprocessed("minmax", plain=True).X.shape[1] <= NARROW
    ]


def everyday(task: str, folder: Path, most: int = EVERYDAY) -> list[Dataset]:
    """Return the tables of one task of the folder's index, read as a user's file is."""
    index, loaded = pd.read_csv(folder / "everyday" / "index.csv"), []
    for name in index.name[index.task == task]:
        table = read_table(folder / "everyday" / f"{name}.parquet")
        rows = np.random.default_rng(0).permutation(len(table))[:most]
        target = (table := table.iloc[rows].reset_index(drop=True)).pop("target")
        loaded.append((_numeric if task == "number" else _dataset)(name, table, target))
    return loaded


def noisy(folder: Path) -> list[Dataset]:
    """Return the small tables, each with columns of Gaussian noise added."""

    def with_noise(dataset: Dataset) -> Dataset:
        noise = np.random.default_rng(0).normal(size=(len(dataset.y), USELESS))
        return replace(dataset, X=dataset.X.join(pd.DataFrame(noise).add_prefix("useless ")))

    return [with_noise(dataset) for dataset in small(folder)]


def large(folder: Path) -> list[Dataset]:
    sources = datasets.sources(folder / "uci")
    loaded = [sources[name].load() for name in ("letter", "page-blocks", "pendigits")]
    loaded += map(_parquet, sorted((folder / "tables").glob("*.parquet")))
    loaded.append(_parquet(folder / "regression" / "skillcraft.parquet"))
    loaded += [_parquet(folder / "regression" / f"{n}.parquet", k) for n, k in _BINNED.items()]
    return [_drawn(dataset) for dataset in loaded]


def long(folder: Path) -> list[Dataset]:
    sources = datasets.sources(folder / "uci")
    loaded = [sources[name].load() for name in ("letter", "pendigits")]
    loaded += [_parquet(folder / "tables" / "krk.parquet"), *everyday("classes", folder, LONG)]
    return [_drawn(dataset, LONG) for dataset in loaded if len(dataset.y) >= LONG]


def wide(folder: Path) -> list[Dataset]:
    names = "banking77", "coil20", "corel", "isolet", "mnist"
    digits = _dataset("digits", *bundled.load_digits(return_X_y=True, as_frame=True))
    return [*(_parquet(folder / "wide" / f"{name}.parquet") for name in names), digits]


def signals(folder: Path) -> list[Dataset]:
    """Return those sets, and forms of them that have uneven spreads or uneven classes."""
    plain = {dataset.name: dataset for dataset in wide(folder)}
    found = list(plain.values())
    for name in ("coil20", "digits", "mnist"):
        X, side = plain[name].X.to_numpy(float), round(plain[name].X.shape[1] ** 0.5)
        waves = dctn(X.reshape(-1, side, side), axes=(1, 2), norm="ortho")[:, :12, :12]
        found.append(
            _dataset(f"{name} as waves", pd.DataFrame(waves.reshape(len(X), -1)), plain[name].y)
        )
    for name in ("corel", "digits", "isolet", "mnist"):
        y = plain[name].y
        kept = (y < 6) & ((y % 2 == 0) | (np.random.default_rng(0).random(len(y)) < 1 / 4))
        found.append(
            _dataset(f"{name}, 4 to 1", plain[name].X[kept].reset_index(drop=True), y[kept])
        )
    return found


def chosen(name: str, sets: list[str]) -> bool:
    kind = "held-out" if re.split("[ ,]", name)[0] in HELD_OUT else "tuning"
    return not sets or name in sets or kind in sets


def genes(folder: Path) -> list[Dataset]:
    return [_parquet(path) for path in sorted((folder / "wide").glob("genes-*.parquet"))]


def collections(folder: Path) -> list[Dataset]:
    return [_parquet(folder / "wide" / f"{name}.parquet") for name in ("corel", "banking77")]


def numeric(folder: Path) -> list[Dataset]:
    loaded = []
    for path in sorted((folder / "regression").glob("*.parquet")):
        table = pd.read_parquet(path)
        loaded.append(_numeric(path.stem, table, table.pop("target")))
    return loaded


def planted(rule: str, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return 1,500 rows of 12 columns, their targets, and which column decides in which row.

    Column 0 cuts the rows into regions, and in each the class follows a rule on its own columns.
    """
    n_regions, n_columns, decide = (RULES | NUMERIC_RULES)[rule]
    X = np.random.default_rng(seed).uniform(-1, 1, (1_500, 12))
    region = ((X[:, 0] + 1) / 2 * n_regions).astype(int)
    own = 1 + n_columns * region[:, None] + np.arange(n_columns)
    decides = np.zeros(X.shape, bool)
    np.put_along_axis(decides, own, True, axis=1)
    rules = (
        [RULES[name][2] for name in decide] if isinstance(decide, tuple) else [decide] * n_regions
    )
    targets = np.array([1 * each(*np.take_along_axis(X, own, axis=1).T) for each in rules])
    return pd.DataFrame(X), targets[region, np.arange(len(X))], decides


RULES = {
    "thresholds": (3, 1, lambda a: a > 0),
    "bands": (2, 1, lambda a: np.digitize(a, [-1 / 3, 1 / 3])),
    "diagonals": (3, 2, lambda a, b: a + b > 0),
    "checkers": (2, 2, lambda a, b: a * b > 0),
    "discs": (2, 2, lambda a, b: a**2 + b**2 < 2 / np.pi),
    "rings": (2, 2, lambda a, b: np.abs(np.hypot(a, b) - 0.7) < 0.23),
    "mixed": (2, 2, ("checkers", "rings")),
}
NUMERIC_RULES = {
    "slopes": (3, 1, lambda a: a),
    "waves": (2, 1, lambda a: np.sin(3 * a)),
    "sums": (3, 2, lambda a, b: a + b),
    "products": (2, 2, lambda a, b: 2 * a * b),
    "bowls": (2, 2, lambda a, b: a**2 + b**2 - 2 / 3),
}


def _dataset(name: str, X: pd.DataFrame, target: pd.Series) -> Dataset:
    return Dataset(name=name, X=X, y=pd.factorize(target)[0])


def _numeric(name: str, X: pd.DataFrame, target: pd.Series) -> Dataset:
    targets = target.to_numpy(float)
    return Dataset(name=name, X=X, y=slices(targets), targets=targets)


def _parquet(path: Path, n_bins: int | None = None) -> Dataset:
    table = pd.read_parquet(path)
    target = table.pop("target")
    return _dataset(path.stem, table, pd.qcut(target, n_bins) if n_bins else target)


def _drawn(dataset: Dataset, most: int = LARGE) -> Dataset:
    rows = np.random.default_rng(0).permutation(len(dataset.y))[:most]
    return _dataset(dataset.name, dataset.X.iloc[rows].reset_index(drop=True), dataset.y[rows])
