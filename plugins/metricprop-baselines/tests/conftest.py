import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Two small sets: `vote`, a name that both papers print, and a user's own."""
    path = tmp_path_factory.mktemp("data")
    for seed, (name, count) in enumerate({"vote": 60, "mine": 48}.items()):
        rng = np.random.default_rng(seed)
        y = np.arange(count) % 2
        table = pd.DataFrame(rng.normal(size=(count, 2)) + y[:, None], columns=["a", "b"])
        table["colour"] = rng.choice(["red", "green"], count)
        table["kind"] = np.array(["no", "yes"])[y]
        table.to_csv(path / f"{name}.csv", index=False)
    return path
