"""A table gives the same features from a frame and from each format, row by row and whole."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import metricprop as mp
from metricprop import labelling

pytestmark = pytest.mark.filterwarnings("ignore::metricprop.DataWarning")

ROWS = 24
NUMBERS, WHOLE = st.integers(-9_999, 9_999).map(lambda n: n / 4), st.integers(1, 5_000)
TIMES = st.integers(0, 10**7).map(lambda n: pd.Timestamp(1990, 1, 1) + pd.Timedelta(minutes=n))
WORDS = st.sampled_from(["ash", "Elm", "elm ", "red  oak", "NA", "é"])
CELLS = {
    "number": NUMBERS,
    "whole": WHOLE,
    "truth": st.booleans(),
    "time": TIMES,
    "day": TIMES.map(pd.Timestamp.date),
    "time of day": TIMES.map(pd.Timestamp.time),
    "duration": WHOLE.map(lambda minutes: datetime.timedelta(minutes=minutes)),
    "written day": TIMES.map(lambda time: time.strftime("%d %b %y")),
    "offset": st.builds("{}{}".format, TIMES, st.sampled_from(["-08:00", "+05:30", "Z"])),
    "number as text": WHOLE.map(str),
    "amount": st.builds("{}{}".format, WHOLE, st.sampled_from(["", "k", "M"])),
    "weight": st.builds("{} {}".format, WHOLE, st.sampled_from(["g", "kg", "lb"])),
    "censored": WHOLE.map(str) | st.sampled_from(["<5", "T", "10 - 20"]),
    "category": WORDS,
    "text": st.lists(WORDS, min_size=3, max_size=6).map(" ".join),
    "vector": st.lists(NUMBERS, min_size=3, max_size=3),
}


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from([*CELLS]), min_size=3, max_size=5, unique=True))
    cells = {n: draw(st.lists(CELLS[n], min_size=ROWS, max_size=ROWS)) for n in names}
    for own in cells.values():
        for row in draw(st.sets(st.integers(0, ROWS - 1), max_size=2)):
            own[row] = None
    return pd.DataFrame({"x": np.sin(np.arange(ROWS)), **cells})


@settings(max_examples=40)
@given(tables())
@pytest.mark.slow
def test_the_features_do_not_depend_on_the_format_or_the_batch(X):
    table = X.assign(kind=["a", "b"] * (ROWS // 2))
    table.to_csv("t.csv", index=False)
    table.to_excel("t.xlsx", index=False)
    table.to_parquet("t.parquet")
    model = mp.recipe("euclidean", encode="auto").fit(X, table["kind"])
    expected = model.features(X)
    alone = pd.concat([model.features(X[row : row + 1]) for row in range(0, ROWS, 3)])
    np.testing.assert_allclose(alone, expected[::3], atol=1e-9)
    for path in ("t.csv", "t.xlsx", "t.parquet"):
        data = labelling.read(path, target="kind")
        own = mp.recipe("euclidean", encode="auto").fit(data.X, data.y).features(data.X)
        assert [*own] == [*expected], path
        np.testing.assert_allclose(own, expected, atol=1e-6, err_msg=path)
