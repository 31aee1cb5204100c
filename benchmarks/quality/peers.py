"""The rivals, each at its defaults. They take our features or the table, and return answers."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors


def catboost(X, y, seed):
    from catboost import CatBoostClassifier

    X, settings = for_catboost(X, seed)
    return _supervised(CatBoostClassifier(**settings), X, y)


def for_catboost(X, seed):
    """Return a table with the parts of its dates, and settings that name its categories."""
    settings = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    if isinstance(X, pd.DataFrame):
        X = X.copy()
        for name in X.select_dtypes(["datetime", "datetimetz"]):
            dates = X[name].dt
            X[f"{name} hour"], X[f"{name} weekday"] = dates.hour + dates.minute / 60, dates.weekday
            X[f"{name} day"], X[name] = (
                dates.dayofyear,
                (X[name] - X[name].min()).dt.total_seconds(),
            )
        settings["cat_features"] = words = list(X.select_dtypes(exclude=["number"]))
        X[words] = X[words].astype(object).fillna("").astype(str)
    return X, {**settings, "random_seed": seed}


def tfidf(X, y, seed):
    """Logistic regression on the words and the character n-grams of each column of text.

    Its penalty and its classes' weights are chosen by cross-validation.
    """
    texts = X.select_dtypes(exclude=["number"]).astype(object).fillna("")
    kinds = {"word": (1, 2), "char_wb": (2, 5)}
    vectorizers = [
        (f"{name} {kind}", TfidfVectorizer(analyzer=kind, ngram_range=n, sublinear_tf=True), name)
        for name in texts
        for kind, n in kinds.items()
    ]
    grid = {"C": [1, 10, 100, 1_000], "class_weight": [None, "balanced"]}
    model = GridSearchCV(LogisticRegression(max_iter=1_000), grid, cv=3)
    return _supervised(model, ColumnTransformer(vectorizers).fit_transform(texts), y)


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
