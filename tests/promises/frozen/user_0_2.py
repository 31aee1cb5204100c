"""A user's program, written against 0.2. Never edit it."""

import numpy as np
from scipy import sparse
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import LogisticRegression

import metricprop as mp
from metricprop.model_selection import compare

frame, cultivar = load_wine(return_X_y=True, as_frame=True)
truth = cultivar.map({0: "A", 1: "B", 2: "C"})
labels = truth.where(np.arange(len(frame)) % 3 == 0)

model = mp.MetricPropagation(warm_start=True, class_weight="balanced", backend="cpu")
model.fit(frame, labels, sample_weight=np.ones(178), pairs=[(1, 2, +1, 2.0)])
assert model.certificate_.is_proof
assert model.scaling_ == "rank"
assert model.transform(frame).shape == (178, len(model.get_feature_names_out()))
assert {"label", "confidence", "runner_up", "doubt", "novelty", "like"} <= set(model.review())

rows = model.suggest(5)
assert labels.iloc[rows].isna().all()
labels.iloc[rows] = truth.iloc[rows]
assert (model.fit(frame, labels).transduction_ == truth).mean() > 0.9

found = model.kneighbors(frame.head(1), 4, feedback={1: True, 70: False}, return_distance=False)
assert not {1, 70} & set(found[0])
graph = model.kneighbors_graph(mode="distance", undirected=True)
assert (graph != graph.T).nnz == 0

sampled = mp.MetricPropagation(subsample=60).fit(sparse.csr_array(frame), labels)
assert len(sampled.problem_.data.X) == 60
assert len(sampled.transduction_) == 178

X, amounts = load_diabetes(return_X_y=True)
regressor = mp.MetricPropagationRegressor().fit(X[:150], amounts[:150])
regressor.save("amounts.model")
low, high = mp.load("amounts.model").predict_interval(X[150:], coverage=0.9).T
assert 0.8 < np.mean((low <= amounts[150:]) & (amounts[150:] <= high)) < 1

frame.to_csv("wine.csv", sep=";", decimal=",", index=False)
np.testing.assert_allclose(mp.read_table("wine.csv", decimal=","), frame)

methods = {"ours": mp.recipe("euclidean"), "theirs": LogisticRegression()}
result = compare(methods, {"wine": (frame, truth)}, 5, 3, preprocess="minmax", verbose=False)
assert {"dataset", "method", "repeat", "error", "seconds"} <= set(result.scores)
assert result.wins.shape == (2, 2)
assert result.ranks.sum() == 3
assert not result.failures
