"""The rivals, each at its defaults. They take our features, and return what can be measured."""

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors


def catboost(X, y, seed):
    from catboost import CatBoostClassifier

    quiet = {"verbose": False, "allow_writing_files": False}
    return _supervised(CatBoostClassifier(random_seed=seed, thread_count=1, **quiet), X, y)


def forest(X, y, seed):
    """Two rows are as near as the share of the trees in which they share a leaf."""
    model = RandomForestClassifier(random_state=seed)
    answer = _supervised(model, X, y)

    def distances():
        leaves = model.apply(X[y < 0])
        leaves += np.arange(leaves.shape[1]) * (leaves.max() + 1)
        starts = np.arange(0, leaves.size + 1, leaves.shape[1])
        hot = sparse.csr_array((np.ones(leaves.size), leaves.ravel(), starts))
        return -(hot @ hot.T).toarray()

    return {**answer, "distances": distances}


def logistic(X, y, seed):
    return _supervised(LogisticRegression(max_iter=1_000), X, y)


def laplace(X, y, seed):
    return _graph_learning("laplace", X, y)


def poisson(X, y, seed):
    return _graph_learning("poisson", X, y)


def _supervised(model, X, y):
    known, shares = y >= 0, np.zeros(((y < 0).sum(), y.max() + 1))
    model.fit(X[known], y[known])
    shares[:, np.unique(y[known])] = model.predict_proba(X[~known])
    return {"labels": shares.argmax(axis=1), "shares": shares}


def _graph_learning(name, X, y):
    """Use the graph of the library's own examples: 10 exact neighbours with Gaussian weights."""
    import graphlearning

    nearest = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)[::-1]
    model = getattr(graphlearning.ssl, name)(
        graphlearning.weightmatrix.knn(X, 10, knn_data=nearest)
    )
    return {"labels": model.fit_predict(np.flatnonzero(y >= 0), y[y >= 0])[y < 0]}
