import runpy
import tomllib
from pathlib import Path

import pytest

import metricprop as mp
from metricprop._plugins.host import PART_KINDS
from metricprop.testing import check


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
