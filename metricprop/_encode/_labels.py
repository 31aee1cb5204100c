"""Reads what a fit is given beside its table: labels, targets, groups, weights, pairs, triplets."""

from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from metricprop._encode._cells import fold
from metricprop._runtime.arrays import Floats, Ints, Mask
from metricprop._runtime.checks import check_weights
from metricprop._runtime.errors import InputError, warn
from metricprop.interfaces import Data

_MINUS_ONE = ("-1", "-1.0")
_NAN, _DOUBTFUL = ("nan", "NaN", "<NA>"), ("None", "?")  # as missing values are turned into text
_LARGEST = 1e150  # its square is still finite
_MOST_SLICES, _LEAST_IN_SLICE = 4, 5  # more slices give no better directions
Checked = tuple[Ints | None, Floats | None]


def encode_labels(
    y: Any, count: int, unlabeled: Any, kinds: Mapping[str, str] | None = None
) -> tuple[NDArray[Any], Ints]:
    """Return the sorted classes, and each row's position among them or -1.

    Spellings that differ only in case or padding are one class, unless `kinds` calls y a code.
    """
    if y is None:
        return np.empty(0), np.full(count, -1)
    labels = as_labels(y, count)
    known = labeled_mask(labels, unlabeled)
    given = labels[known]
    if (kinds or {}).get("y") != "code" and pd.api.types.infer_dtype(given) == "string":
        given = _spelled_alike(given)
    if given.dtype == object and pd.api.types.infer_dtype(given) in ("integer", "boolean"):
        given = np.array(given.tolist())
    if pd.api.types.infer_dtype(given) in ("floating", "mixed-integer-float"):
        given = given.astype(np.float64) if given.dtype == object else given
        if not np.isfinite(given).all():
            raise InputError("y contains infinity. Use None or NaN for an unlabelled row.")
        if (given != np.round(given)).any():
            raise InputError(
                "Unknown label type: y is continuous, and classes are needed. Use "
                "MetricPropagationRegressor, cut it into ranges, "
                "or convert it to strings if its values are classes."
            )
    try:
        classes, codes = np.unique(given, return_inverse=True)
    except TypeError:
        types = sorted({type(label).__name__ for label in given})
        raise InputError(
            f"y mixes labels of the types {' and '.join(types)}. Convert them to one type."
        ) from None
    encoded = np.full(count, -1)
    encoded[known] = codes
    return classes, encoded


def ranks(y: Any, classes: NDArray[Any]) -> Ints | None:
    """Return each class's place among the classes, if y is an ordered categorical."""
    if not getattr(dtype := getattr(y, "dtype", None), "ordered", False):
        return None
    return np.argsort(np.argsort(getattr(dtype, "categories").get_indexer(classes)))  # noqa: B009


def spelled_as(classes: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """Return labels as objects, each in the spelling of its class if it has another."""
    names = [name for name in classes.tolist() if isinstance(name, str)]
    usual, own = {fold(name): name for name in names}, pd.Series(labels, dtype=object)
    others = {text for text in own.unique() if isinstance(text, str)} - {*names}
    return own.replace({text: usual.get(fold(text), text) for text in others}).to_numpy(object)


def _spelled_alike(given: NDArray[Any]) -> NDArray[Any]:
    """Give each class its commonest spelling."""
    counts = Counter(given.tolist())
    ranked = sorted(counts, key=lambda text: (counts[text], text == text.strip(), text))
    usual = {fold(text): text for text in ranked}
    if len(usual) == len(counts):
        return given
    if odd := [text for text in ranked if usual[fold(text)].strip() != text.strip()]:
        warn(
            f"The labels {odd[0]!r} and {usual[fold(odd[0])]!r} were read as one class. If letter "
            "case matters, pass `columns={'y': 'code'}`."
        )
    return spelled_as(np.array([*usual.values()], object), given).astype(given.dtype)


def as_labels(y: Any, count: int) -> NDArray[Any]:
    """Return y as a vector, without letting NumPy turn its gaps or numbers into text."""
    if hasattr(y, "compute"):  # Dask
        y = y.compute()
    if listed := hasattr(y, "null_count") and getattr(y, "to_pylist", getattr(y, "to_list", None)):
        y = pd.Series(listed(), dtype=object)  # Arrow and Polars would make floats of whole numbers
    if isinstance(y, np.ma.MaskedArray):
        y = np.array(y.tolist(), object)
    if isinstance(y, pd.Series) and not isinstance(y.dtype, np.dtype):
        y = y.astype(object)
    if isinstance(y, str):
        raise InputError(
            f"y must be the labels, not a name. Pass frame[{y!r}], and drop it from X."
        )
    labels = np.asarray(y)
    if labels.dtype.kind in "US" and isinstance(y, list | tuple):
        exact = np.array(y, dtype=object)
        labels = labels if pd.api.types.infer_dtype(exact.ravel(), False) == "string" else exact
    if labels.ndim == 2 and labels.shape[1] == 1:
        column_or_1d(np.zeros(labels.shape), warn=True)
        labels = labels.ravel()
    if labels.shape != (count,):
        raise InputError(
            f"y should be a 1d array of {count} labels, one for each row of X, but has shape "
            f"{labels.shape}. Give None for the unlabelled rows."
        )
    return labels


def labeled_mask(labels: NDArray[Any], unlabeled: Any) -> Mask:
    """Say which rows have a label. `unlabeled` is a marker, None for no marker, or "auto"."""
    if not pd.api.types.is_scalar(unlabeled):
        raise InputError(f"unlabeled must be one label, None or 'auto', not {unlabeled!r}.")
    known = ~np.asarray(pd.isna(labels))
    if labels.dtype.kind in "OUST":
        known &= [not (isinstance(label, str | bytes) and not label.strip()) for label in labels]
    # NumPy turns the -1 of ["oak", -1] into text, so a marker also stands for its text.
    markers = [] if pd.isna(unlabeled) else [unlabeled, str(unlabeled)]
    if isinstance(unlabeled, str) and unlabeled == "auto":
        if labels.dtype.kind in "OUT":
            known &= ~pd.Series(labels, dtype=object).isin(_NAN).to_numpy()
        markers = _automatic_markers(labels[known], gaps=not known.all())
    for marker in markers:
        known[known] = labels[known].astype(object) != marker
    return known


def _automatic_markers(given: NDArray[Any], *, gaps: bool) -> list[Any]:
    values = pd.unique(given).tolist() if given.dtype.kind in "OUTif" else []
    markers = [value for value in values if value == -1 or value in _MINUS_ONE]
    others = [value for value in values if value not in markers]
    if not markers:
        for text in (text for text in _DOUBTFUL if text in values and not gaps):
            remedy = f"Pass unlabeled={text!r} if it marks unlabelled rows, or unlabeled=None."
            raise InputError(f"The label {text!r} could be a class. {remedy}")
        return []
    remedy = f"Pass unlabeled={markers[0]!r} or unlabeled=None to settle it."
    numbers = pd.to_numeric(pd.Series(others, dtype=object), errors="coerce")
    if numbers.isna().any():
        if gaps or len(others) < 2:
            raise InputError(f"y has -1 beside text labels: a class, or unlabelled rows? {remedy}")
        if isinstance(markers[0], str):
            warn(f"The label '-1' was read as unlabelled. {remedy}")
        return markers
    if len(others) < 2 or (numbers < 0).any():
        return []
    sizes = pd.Series(given).value_counts()
    if gaps or not isinstance(markers[0], Real):
        warn(f"The label -1 was read as a class. {remedy}")
        return []
    if set(others) == {0, 1} and sizes.max() <= 2 * sizes.min():
        warn(f"The label -1 was read as unlabelled. {remedy}")
    return markers


def read_targets(y: Any, count: int, unlabeled: Any = None) -> Floats:
    """Return y as numbers, with NaN for a row that has none. -1 is a number like any other."""
    if y is None:
        raise InputError("A regression requires y to be passed, but the target y is None.")
    labels = as_labels(y, count)
    known = labeled_mask(labels, None if unlabeled == "auto" else unlabeled)
    if labels.dtype.kind in "cmM":
        raise InputError(f"y must hold real numbers, not {labels.dtype}. Complex data is refused.")
    targets = np.full(count, np.nan)
    targets[known] = pd.to_numeric(pd.Series(labels[known], dtype=object), errors="coerce")
    if (wrong := np.flatnonzero(known & ~(np.abs(targets) < _LARGEST))).size:
        text = np.isnan(targets[wrong[0]])
        raise InputError(
            f"y has {labels.tolist()[wrong[0]]!r} at position {wrong[0]}, which is "
            + ("no number. For classes, use MetricPropagation." if text else "infinite or huge.")
            + " Use None or NaN for an unlabelled row."
        )
    return targets


def weigh_targets(targets: Floats, sample_weight: Any) -> tuple[Floats, Floats | None]:
    """Return the targets without those of weight 0, and the weights unless all are 1."""
    weights = check_weights("sample_weight", sample_weight, len(targets))
    counted = (weights > 0) & ~np.isnan(targets)
    if counted.sum() < 2:
        zero = " with a weight above zero" * (sample_weight is not None)
        raise InputError(f"y has {counted.sum()} sample(s){zero}, and a regression needs two.")
    weights[~counted] = weights[counted].mean()
    return np.where(counted, targets, np.nan), None if (weights == 1).all() else weights


def strata(y: Any, count: int, unlabeled: Any) -> Ints:
    """Number the classes or, if y has fractions, its slices."""
    if y is not None:
        labels = as_labels(y, count)
        given = labels[labeled_mask(labels, None)]
        numbers = pd.api.types.infer_dtype(given) in ("floating", "mixed-integer-float")
        if numbers and (np.mod(given.astype(float), 1) > 0).any():
            return slices(read_targets(labels, count, unlabeled))
    return encode_labels(y, count, unlabeled)[1]


def slices(targets: Floats) -> Ints:
    """Number ranges of about equally many targets from the lowest up, with -1 for no target."""
    known = ~np.isnan(targets)
    count = int(np.clip(known.sum() // _LEAST_IN_SLICE, 2, _MOST_SLICES))
    # By mean rank, so that equal targets stay together.
    ranks = pd.Series(targets[known]).rank().to_numpy() - 0.5
    codes = np.full(len(targets), -1)
    codes[known] = np.unique((ranks * count / known.sum()).astype(int), return_inverse=True)[1]
    return codes


def check_supervision(y: Any, classes: NDArray[Any], data: Data) -> None:
    """Refuse a fit with nothing to tell apart, and warn of labels that will teach little."""
    if len(classes) < 2 and data.pairs is None and data.triplets is None:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no labels"
        found = "the target y is None" if y is None else f"y has {found}"
        raise InputError(
            f"MetricPropagation requires y to be passed, but {found}. Label rows of at least "
            "two classes, or pass pairs or triplets. To search, or to `suggest` the first rows to "
            "label, fit the recipe 'euclidean'."
        )
    if lonely := classes[np.bincount(data.y[data.labeled]) == 1].tolist():
        warn(
            f"{len(lonely)} of the classes have one labelled row, so little is learned about "
            f"them: {', '.join(map(repr, lonely[:10]))}."
        )


def check_order(X: Any, y: Any, name: str = "y") -> None:
    """Refuse two indexes that name the same rows in two orders: either pairing may be meant."""
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)):
        return
    if not X.index.equals(y.index) and Counter(X.index) == Counter(y.index):
        raise InputError(
            f"X and {name} have the same index in different orders. Pass {name}.loc[X.index] to "
            f"pair them by index, or {name}.to_numpy() to pair them by position."
        )


def read_groups(groups: Any, X: Any, y: Ints) -> Ints | None:
    """Return a number for each row. One that names no group is a group of its own."""
    if groups is None:
        return None
    check_order(X, groups, "groups")
    if np.shape(groups) != y.shape:
        raise InputError(f"groups has shape {np.shape(groups)}, but X has {len(y):,} rows.")
    numbers = pd.factorize(pd.Series(np.asarray(groups, object)))[0]
    numbers = np.where(numbers < 0, numbers.max() + np.cumsum(numbers < 0), numbers)
    if len(np.unique(numbers[y >= 0])) == 1:
        raise InputError("All labels are in one group, so none can be held out. Label another.")
    return numbers


def weigh_labels(
    classes: NDArray[Any], codes: Ints, sample_weight: Any, class_weight: Any
) -> tuple[NDArray[Any], Ints, Floats | None]:
    """Return the classes and codes without labels of weight 0, and the weights unless all are 1.

    A row without a label takes the mean of the labels' weights, whatever it was given.
    """
    if sample_weight is None and class_weight is None:
        return classes, codes, None
    known = codes >= 0
    weights = check_weights("sample_weight", sample_weight, len(codes))
    weights[known] *= _by_class(class_weight, classes, codes[known], weights[known])[codes[known]]
    counted = (weights > 0) & (known | ~known.any())
    if not counted.any():
        raise InputError("Every label has a weight of zero, so there is nothing to learn from.")
    present = np.unique(codes[counted & known])
    codes = np.where(counted & known, np.searchsorted(present, codes), -1)
    weights[~counted] = weights[counted].mean()
    return classes[present], codes, None if (weights == 1).all() else weights


def _by_class(given: Any, classes: NDArray[Any], codes: Ints, weights: Floats) -> Floats:
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        even = totals.sum() / np.count_nonzero(totals)
        return np.asarray(even / np.where(totals, totals, np.inf))
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict, not {given!r}.")
    names, given = classes.tolist(), given or {}
    # As in scikit-learn, a fold may lack a class if all those that it has are named.
    if (unknown := given.keys() - names) and not given.keys() >= set(names):
        raise InputError(f"class_weight names {unknown.pop()!r}, but the classes are {names[:20]}.")
    return check_weights("class_weight", [given.get(name, 1.0) for name in names], len(names))


def check_pairs(pairs: Any, count: int) -> Checked:
    """Return rows of (i, j, +1 or -1) and their weights; each is None if there are none."""
    checked, weights = _positions(pairs, "pairs", "(i, j, +1 or -1)", 2, count)
    if checked is not None and (wrong := np.flatnonzero(np.abs(checked[:, 2]) != 1)).size:
        raise InputError(
            f"pairs[{wrong[0]}] ends in {checked[wrong[0], 2]}. Use +1 for alike and -1 for unlike."
        )
    return _counted(checked, weights)


def check_triplets(triplets: Any, count: int) -> Checked:
    """Return rows of (anchor, near, far) and their weights; each is None if there are none."""
    return _counted(*_positions(triplets, "triplets", "(anchor, near, far)", 3, count))


def _counted(table: Ints | None, weights: Floats | None) -> Checked:
    if table is None or weights is None:
        return table, None
    table, weights = table[weights > 0], weights[weights > 0]
    return table if len(table) else None, None if (weights == 1).all() else weights


def _positions(given: Any, name: str, form: str, n_positions: int, count: int) -> Checked:
    if given is None:
        return None, None
    form += ", and perhaps a weight"
    try:
        table = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be rows of three whole numbers, {form}.") from None
    if not table.size:
        return None, None
    if table.ndim != 2 or table.shape[1] not in (3, 4):
        raise InputError(f"{name} has shape {table.shape}, but needs rows of three: {form}.")
    table, last = table[:, :3], table[:, 3:].ravel()
    weights = check_weights(f"The weight of {name}", last, len(table)) if len(last) else None
    if not (np.isfinite(table) & (table == np.round(table))).all():
        raise InputError(f"{name} must hold whole numbers, {form}.")
    positions = np.sort(table[:, :n_positions], axis=1)
    if (wrong := np.flatnonzero((positions[:, 0] < 0) | (positions[:, -1] >= count))).size:
        raise InputError(
            f"{name}[{wrong[0]}] names a row outside 0..{count - 1}. Rows go by position in X; "
            "to cross-validate, use metricprop.model_selection, which renumbers them."
        )
    if (wrong := np.flatnonzero((np.diff(positions) == 0).any(axis=1))).size:
        raise InputError(f"{name}[{wrong[0]}] sets a row against itself. Remove it.")
    return table.astype(np.intp), weights
