"""Tests of significance over a table of results."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t as student, wilcoxon

_LEVEL = 0.05


def errors_by_set(results: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    """Return each set's errors, as repeats by methods."""
    return {
        name: runs.pivot(index="repeat", columns="method", values="error")
        for name, runs in results.dropna(subset="error").groupby("dataset")
    }


def compare(
    errors: pd.DataFrame, first: str, second: str, sizes: tuple[int, int] | None = None,
    *, rates: bool = True,
) -> int | None:  # fmt: skip
    """Return 1, 0 or -1 as `first` wins, ties or loses a two-sided paired t-test at 95%.

    Only the repeats that both have count. With fewer than two there is no verdict. Given the
    numbers of labelled and tested rows, it allows for the rows that the splits share. Without
    them it is the papers' test, which finds a winner between equal methods far too often. If the
    errors are `rates` of mistakes, more is known of their variance.
    """
    if first not in errors or second not in errors:
        return None
    gains = (errors[second] - errors[first]).dropna().to_numpy()
    if len(gains) < 2:
        return None
    variance = gains.var(ddof=1) / len(gains)
    if sizes:
        total = errors[[first, second]].mean().sum() if rates else math.inf
        variance += _shared(gains.var(ddof=1), total, *sizes)
    # As a bound and not a p-value, so that equal gains need no division by their zero spread.
    bound = student.ppf(1 - _LEVEL / 2, len(gains) - 1) * math.sqrt(variance)
    return int(np.sign(gains.mean())) if abs(gains.mean()) > bound else 0


def _shared(variance: float, errors: float, labeled: int, tested: int) -> float:
    """Bound the variance that comes from the set itself being a sample, which no repeats remove.

    Nadeau and Bengio's (2003) term takes all variation between splits to come from the test rows.
    With few labels nearly all comes from the labels, and then the second bound is far lower: a
    row's gain has a variance of at most the two methods' errors.
    """
    of_rows, of_labels = errors / (labeled + tested), variance * labeled / tested
    return min(variance * tested / labeled, (math.sqrt(of_rows) + math.sqrt(of_labels)) ** 2)


def win_tie_loss(
    results: pd.DataFrame, first: str, second: str,
    sizes: Mapping[str, tuple[int, int]] | None = None, *, rates: bool = True,
) -> str:  # fmt: skip
    """Count the sets on which `first` wins, ties and loses, as in "11/5/0"."""
    verdicts = [
        compare(errors, first, second, sizes[name] if sizes else None, rates=rates)
        for name, errors in errors_by_set(results).items()
    ]
    return "/".join(str(verdicts.count(verdict)) for verdict in (1, 0, -1))


def holm(losses: pd.DataFrame) -> pd.DataFrame:
    """Return Wilcoxon's p-value for each two columns, after Holm's (1979) step-down correction."""
    first, second = np.triu_indices(losses.shape[1], 1)
    gains = losses.to_numpy()[:, first] - losses.to_numpy()[:, second]
    gains = [each[np.nan_to_num(each) != 0] for each in gains.T.round(12)]
    plain = np.array([wilcoxon(each).pvalue if len(each) else 1.0 for each in gains])
    order, table = np.argsort(plain), np.full((losses.shape[1],) * 2, np.nan)
    adjusted = np.maximum.accumulate(plain[order] * np.arange(len(order), 0, -1)).clip(max=1)
    table[first[order], second[order]] = table[second[order], first[order]] = adjusted
    return pd.DataFrame(table, [*losses], [*losses])
