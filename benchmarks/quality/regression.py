"""Numeric targets: values and intervals on public tables, and explanations of planted regions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import peers
import tables
from measures import region_auc
from sklearn.ensemble import RandomForestRegressor

import metricprop as mp

NOISE = 0.1


def answer(method, task):
    """Return a peer's or our values for the test rows, and our intervals."""
    if isinstance(method, dict):
        model = mp.MetricPropagationRegressor(n_jobs=1, random_state=task.seed)
        model.set_params(**{key: value for key, value in method.items() if " " not in key})
        model.fit(task.X, task.targets)
        return {
            "labels": model.transduction_[task.test],
            "ends": model.predict_interval()[task.test],
        }
    if method == "catboost":
        from catboost import CatBoostRegressor

        X, settings = peers.for_catboost(task.X, task.seed)
        task, model = replace(task, X=X), CatBoostRegressor(**settings)
    else:
        model = RandomForestRegressor(random_state=task.seed)
    model.fit(task.features(task.labeled), task.targets[task.labeled])
    return {"labels": model.predict(task.features(task.test))}


def regions(methods, options):
    rows = []
    for rule in tables.NUMERIC_RULES:
        for seed in range(options.repeats or 3):
            X, truth, decides = tables.planted(rule, seed)
            y = truth + NOISE * np.random.default_rng([seed, 1]).normal(size=len(X))
            model = mp.MetricPropagationRegressor(random_state=seed)
            model.fit(X, np.where(np.arange(len(y)) % 2, y, np.nan))
            error = np.sqrt(np.mean((model.transduction_ - y)[::2] ** 2)) / y.std()
            found = {"error": error, "AUC": region_auc(model.explain().to_numpy(), decides)}
            rows.append({"labels": "1/2", "set": rule, "method": "default", **found})
    return pd.DataFrame(rows)
