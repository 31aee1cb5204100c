"""Each kind of text, beside logistic regression on the same embedding.

    python checks/texts.py TABLE.parquet... [--model NAME]

A table has a column `target`, and its text is its column of longest cells. 2,000 rows are drawn,
and the errors are means over five draws of the labels. The regression's C is cross-validated.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV

import metricprop as mp

warnings.simplefilter("ignore")
parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("tables", type=Path, nargs="+")
parser.add_argument("--model", default=mp.create("column", "sentence-transformer").model)
options = parser.parse_args()
for path in options.tables:
    table, rng = pd.read_parquet(path).sample(2_000, random_state=0), np.random.default_rng(0)
    truth = pd.factorize(table.pop("target"))[0]
    text = table[table.astype(str).map(len).mean().idxmax()]
    kind = mp.create("column", "sentence-transformer", model=options.model)
    vectors = kind.transform(text, kind.fit(text, None, None))
    alone = text.to_frame("text")
    noise = {f"x{i}": rng.normal(size=2_000) for i in range(5)}
    beside = alone.assign(**noise, code=rng.choice([*"abcdef"], 2_000))
    ours = {
        "text": (alone, "text"),
        "sentence-transformer": (alone, kind),
        "with six useless columns": (beside, kind),
    }
    for count in (50, 300):
        errors = []
        for _ in range(5):
            known = rng.permutation(2_000) < count
            y = np.where(known, truth, np.nan)
            found = {
                name: mp.MetricPropagation(columns={"text": own}).fit(X, y).transduction_
                for name, (X, own) in ours.items()
            }
            peer = LogisticRegressionCV(Cs=np.logspace(0, 3, 7), cv=3, scoring="neg_log_loss")
            found["logistic regression"] = peer.fit(vectors[known], truth[known]).predict(vectors)
            errors.append(
                {name: (labels != truth)[~known].mean() for name, labels in found.items()}
            )
        print(path.stem, count, pd.DataFrame(errors).mean().round(3).to_dict(), flush=True)
