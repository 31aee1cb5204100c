"""What a comparison found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from metricprop.model_selection._scoring import ERROR, Scoring
from metricprop.model_selection._statistics import win_tie_loss


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """The runs of `compare`. Printing it gives the summary.

    Attributes:
        scores: A row for each run: `dataset`, `method`, `repeat`, `error` and `seconds`, which
            cover fitting and predicting. A run that failed has NaN for both. With another
            `scoring`, `score` takes the place of `error`. `certified` is the fit's
            `certificate_.ok`, also inside a pipeline or as a search's `best_estimator_`. It is
            missing if there is no certificate.
        failures: A sentence for each method and set on which runs failed.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> methods = {name: mp.recipe(name) for name in ("default", "euclidean")}
        >>> sets = {"wine": load_wine(return_X_y=True)}
        >>> found = mp.model_selection.compare(methods, sets, 2, 3, verbose=False)
        >>> found.scores.shape
        (6, 6)
    """

    scores: pd.DataFrame
    failures: Sequence[str] = ()
    _sizes: Mapping[str, tuple[int, int]]  # for each set, the rows that a split labels and tests
    _scoring: Scoring = ERROR

    @property
    def wins(self) -> pd.DataFrame:
        """On how many sets each row's method wins, ties and loses against each column's.

        The test is two-sided at 95%, and allows for the rows that the splits share.
        """
        methods = self.scores["method"].unique()
        losses = self.scores.assign(error=self._sign * self.scores[self._column])
        tally = partial(win_tie_loss, losses, sizes=self._sizes, rates=self._scoring == ERROR)
        cells = [[tally(a, b) * (a != b) for b in methods] for a in methods]
        return pd.DataFrame(cells, methods, methods)

    @property
    def ranks(self) -> "pd.Series[float]":
        """Each method's mean rank over the sets; 1 is best, and one that always failed is last."""
        return (self._sign * self._table("mean")).round(12).rank(axis=1, na_option="bottom").mean()

    def __repr__(self) -> str:
        means, spreads = self._table("mean"), self._table("std")
        table = means.map("{:.3f}".format) + spreads.map(" ± {:.3f}".format).where(
            spreads.notna(), ""
        )
        seconds = self.scores.groupby("method")["seconds"].mean()[means.columns]
        overall = means.mean(skipna=False)
        totals = {
            f"mean {self._column}": overall.map("{:.3f}".format, na_action="ignore"),
            "mean rank": self.ranks.map("{:.2f}".format),
            "seconds": seconds.map("{:.3g}".format, na_action="ignore"),
        }
        table = pd.concat([table.where(means.notna(), "failed"), pd.DataFrame(totals).T])
        title = self._scoring.title + " (higher is better)" * self._scoring.higher_is_better
        sections = [
            f"{title} over {self.scores['repeat'].nunique()} splits: mean ± standard deviation",
            table.rename_axis(index=None, columns=None).to_string(na_rep=""),
            "Wins/ties/losses of each row against each column (corrected paired t-test, 95%)",
            self.wins.to_string(),
        ]
        remarks = *self.failures, *uncertified(self.scores)
        return "\n\n".join([*sections[: 2 if means.shape[1] == 1 else None], *remarks])

    @property
    def _column(self) -> str:
        return "error" if "error" in self.scores else "score"

    @property
    def _sign(self) -> int:
        """The factor that makes a lower score the better one."""
        return -1 if self._scoring.higher_is_better else 1

    def _table(self, statistic: str) -> pd.DataFrame:
        table = self.scores.groupby(["dataset", "method"])[self._column].agg(statistic).unstack()
        order = {"index": "dataset", "columns": "method"}
        return pd.DataFrame(table.reindex(**{k: self.scores[v].unique() for k, v in order.items()}))


def uncertified(scores: pd.DataFrame) -> list[str]:
    """Count the fits that were not certified, in a line for each method and set that has any."""
    return [
        f"{method} was not certified on {dataset} in {(~ok).sum()} of {len(ok)} runs."
        for (dataset, method), ok in scores.groupby(["dataset", "method"], sort=False)["certified"]
        if not ok.all()
    ]
