import runpy
import tomllib
from pathlib import Path

import pytest
from sklearn.datasets import load_wine

import metricprop as mp
from metricprop._plugins.host import PART_KINDS
from metricprop.testing import check

FAULTS = {
    "loss": ("y[nearest] == y", "y[nearest] != y"),
    "penalty": ("knot=0), Piece(lo=0, hi=1, knot=self.knee)", "knot=99)"),
    "graph": ("nearest.ravel()", "nearest.ravel()[::-1]"),
    "scheme": ("surprise.T @ surprise", "1e4 * surprise.T @ surprise"),
    "solver": ("np.array(result.x)", "np.array(result.x)[::-1]"),
    "predictor": ("0.5 ** np.arange(k)", "2.0 ** np.arange(k)"),
    "basis": ("np.eye(data.X.shape[1])", "100 * np.eye(data.X.shape[1], 1)"),
    "shape": ("np.eye(width).reshape", "np.diag(np.eye(width)[0]).reshape"),
    "metric_penalty": ("strength: float = 0.01", "strength: float = 2.0"),
    "column": ("str(cell).count(each)", "len(str(cell))"),
    "pilot": ("1 / np.sqrt(variances)", "np.eye(len(variances))[0] + 1e-3"),
}


def answers(kind, part):
    """Label wines as the scaffold's own test and README do."""
    X, truth = load_wine(return_X_y=True)
    slot = {"penalty": "loss__penalty", "scheme": "graph__scheme"}.get(kind, kind)
    model = mp.MetricPropagation(loss="auto" if kind == "pilot" else "pair")
    setting = {"columns": {"x0": part, "x1": part}} if kind == "column" else {slot: part}
    return model.set_params(**setting).fit(X[::4, :4], truth[::4]).predict(X[:, :4])


@pytest.mark.parametrize("kind", PART_KINDS)
def test_a_new_package_works_as_written(kind, command, install, tmp_path, monkeypatch):
    assert command("new", "my-idea", "--kind", kind, "--directory", tmp_path)[0] == 0
    folder = tmp_path / "metricprop-my-idea"
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    [(name, module)] = project["entry-points"]["metricprop"].items()
    monkeypatch.syspath_prepend(folder)
    install(project["name"], entry_points=f"[metricprop]\n{name} = {module}\n")

    check(mp.create(kind, "my-idea"), max_examples=4)
    runpy.run_path(str(folder / "tests/test_metricprop_my_idea.py"))["test_labels_iris"]()

    source, (right, wrong) = (folder / module / f"_{kind}.py").read_text(), FAULTS[kind]
    assert right in source
    Path("faulty.py").write_text(source.replace(right, wrong))
    faulty = runpy.run_path("faulty.py")[type(mp.create(kind, "my-idea")).__name__]
    assert (answers(kind, "my-idea") != answers(kind, faulty())).any()


@pytest.mark.parametrize("given", ["My_Idea", "metricprop-my-idea"])
def test_names_are_normalised(given, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("new", given, "--kind", "loss")[0] == 0
    assert Path("metricprop-my-idea/metricprop_my_idea/_loss.py").is_file()


def test_a_folder_is_never_overwritten(command, tmp_path):
    kept = tmp_path / "metricprop-idea/README.md"
    kept.parent.mkdir()
    kept.write_text("my notes")
    status, text = command("new", "idea", "--kind", "loss", "--directory", tmp_path)
    assert (status, "exists already" in text) == (1, True)
    assert list(kept.parent.iterdir()) == [kept]
    assert kept.read_text() == "my notes"


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("idea", "solvr", "Did you mean 'solver'"),
        ("idea", "recipe", "Choose from"),
        ("hinge", "penalty", "a penalty 'hinge' already"),
        ("auto", "loss", "already"),
        *((name, "loss", "cannot name") for name in ("", "2nd", "my idea", "a/b", "idée", "a-")),
    ],
)
def test_a_bad_request_writes_nothing(name, kind, message, command, tmp_path):
    status, text = command("new", name, "--kind", kind, "--directory", tmp_path)
    assert (status, message in text) == (1, True)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_no_half_package(command, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    assert command("new", "idea", "--kind", "loss", "--directory", tmp_path)[0] == 1
    assert not list(tmp_path.iterdir())
