"""The laws of kinds of column. A kind that takes no sentences lists some cells as `examples`."""

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from metricprop._model_file import can_hold
from metricprop.interfaces import ColumnKind, Floats
from metricprop.testing import _strategies
from metricprop.testing._trial import Trial, require, require_close

_WORDS = "red green blue cat dog bird runs sleeps sings here there now".split()  # noqa: SIM905


def vectors(part: ColumnKind, trial: Trial) -> None:
    """Each cell gets finite numbers, not all cells the same, and the state can be saved."""
    cells, targets = inputs(part, trial)
    found = part.transform(cells, state := part.fit(cells, targets, None))
    require(np.ndim(found) == 2 and len(found) == len(cells), f"the shape is {np.shape(found)}")
    require(np.isfinite(found).all() and np.ptp(found, axis=0).any(), "it is constant or infinite")
    require(sum(part.sections(state, found.shape[1]).values()) == found.shape[1], "`sections` errs")
    require(can_hold(state), "a model file cannot hold its state")


def any_batch(part: ColumnKind, trial: Trial) -> None:
    """A cell gets the same numbers alone as among others."""
    cells, targets = inputs(part, trial)
    state = part.fit(cells, targets, None)
    alone, together = part.transform(cells[-1:], state), part.transform(cells, state)[-1:]
    require_close(alone, together, "a number alone and among others", tol=1e-4)


def own_label_hidden(part: ColumnKind, trial: Trial) -> None:
    """No number gives away the random labels of its own rows."""
    cells, targets = inputs(part, trial)
    found = pd.DataFrame(part.transform(cells, part.fit(cells, targets, None)))
    most = found.corrwith(pd.Series(targets[:, 0])).abs().fillna(0).max()
    require(most < 0.7 or len(cells) < 60, f"one has a correlation of {most:.2f} with them")


LAWS = vectors, any_batch, own_label_hidden


def inputs(part: Any, trial: Trial) -> tuple["pd.Series[Any]", Floats]:
    """Draw cells, and random labels for them."""
    rng = np.random.default_rng(trial.source.draw(_strategies.seeds))
    sentences = [" ".join(words) for words in rng.choice(_WORDS, (60, 6))]
    cells = trial.draw("cells", st.just(list(getattr(part, "examples", sentences))))
    return pd.Series(cells, dtype=object), rng.choice([0.0, 1.0], (len(cells), 1))
