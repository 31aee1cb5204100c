"""What a comparison found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from metricprop._comparison import statistics


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """The runs of `compare`. Printing it gives the summary.

    Attributes:
        scores: A row for each run: `dataset`, `method`, `repeat`, `error` and `seconds`, which
            cover fitting and predicting. A run that failed has NaN for both.
        failures: A sentence for each method and set on which runs failed.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> methods = {name: mp.recipe(name) for name in ("default", "euclidean")}
        >>> sets = {"wine": load_wine(return_X_y=True)}
        >>> found = mp.model_selection.compare(methods, sets, 2, 3, verbose=False)
        >>> found.scores.shape
        (6, 5)
    """

    scores: pd.DataFrame
    failures: Sequence[str] = ()
    _sizes: Mapping[str, tuple[int, int]]  # for each set, the rows that a split labels and tests
    _regression: bool = False

    @property
    def wins(self) -> pd.DataFrame:
        """On how many sets each row's method wins, ties and loses against each column's.

        The test is two-sided at 95%, and allows for the rows that the splits share.
        """
        methods = self.scores["method"].unique()
        tally = partial(statistics.win_tie_loss, sizes=self._sizes, rates=not self._regression)
        cells = [[tally(self.scores, a, b) * (a != b) for b in methods] for a in methods]
        return pd.DataFrame(cells, methods, methods)

    @property
    def ranks(self) -> "pd.Series[float]":
        """Each method's mean rank by mean error, over the sets. One that always failed is last."""
        return self._errors("mean").round(12).rank(axis=1, na_option="bottom").mean()

    def __repr__(self) -> str:
        means, spreads = self._errors("mean"), self._errors("std")
        table = means.map("{:.3f}".format) + spreads.map(" ± {:.3f}".format).where(
            spreads.notna(), ""
        )
        seconds = self.scores.groupby("method")["seconds"].mean()[means.columns]
        totals = {
            "mean error": means.mean(skipna=False).map("{:.3f}".format, na_action="ignore"),
            "mean rank": self.ranks.map("{:.2f}".format),
            "seconds": seconds.map("{:.3g}".format, na_action="ignore"),
        }
        table = pd.concat([table.where(means.notna(), "failed"), pd.DataFrame(totals).T])
        error = "RMSE over the targets' spread," if self._regression else "Error"
        sections = [
            f"{error} over {self.scores['repeat'].nunique()} splits: mean ± standard deviation",
            table.rename_axis(index=None, columns=None).to_string(na_rep=""),
            "Wins/ties/losses of each row against each column (corrected paired t-test, 95%)",
            self.wins.to_string(),
        ]
        return "\n\n".join([*sections[: 2 if means.shape[1] == 1 else None], *self.failures])

    def _errors(self, statistic: str) -> pd.DataFrame:
        table = self.scores.groupby(["dataset", "method"])["error"].agg(statistic).unstack()
        order = {"index": "dataset", "columns": "method"}
        return pd.DataFrame(table.reindex(**{k: self.scores[v].unique() for k, v in order.items()}))
