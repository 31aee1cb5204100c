import os
import runpy
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metricprop as mp
from metricprop._cli import main

RUNS = 2 * 2 * 4
TABLE = ["--parts", "table", "--sets", "all", "--methods", "ISD-L1,EUCLID", "--repeats", "4"]
BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "accuracy.py"
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


def reproduce(paper, folder, output, *options):
    with pytest.raises(SystemExit) as stop:
        main(["reproduce", paper, str(folder), "--output", str(output), "--jobs", "1", *options])
    return stop.value.code


def outcome(output):
    """Everything that a run writes, but for times."""
    runs = pd.read_csv(output / "runs.csv").drop(columns="seconds").to_csv()
    return runs, (output / "table1.csv").read_bytes(), (output / "table1.md").read_bytes()


def stored(output):
    return {path.name: path.stat().st_mtime_ns for path in output.glob("store/*.json")}


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="session")
def undisturbed(folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("undisturbed")
    assert reproduce("isd", folder, output, *TABLE) == 0
    table = pd.read_csv(output / "table1.csv")
    assert table["runs"].sum() == RUNS
    assert table["std"].min() > 0
    return outcome(output)


def test_the_command_killed_and_resumed_on_two_workers_gives_the_same_table(
    folder, tmp_path, undisturbed
):
    command = [sys.executable, "-m", "metricprop", "reproduce", "isd", folder, "--jobs", "1"]
    with subprocess.Popen([*command, "--output", tmp_path, *TABLE]) as process:
        try:
            wait_for(lambda: len(stored(tmp_path)) >= 3 or process.poll() is not None)
        finally:
            process.kill()
    before = stored(tmp_path)
    assert 3 <= len(before) < RUNS

    assert reproduce("isd", folder, tmp_path, *TABLE, "--minutes", "0") == 0
    assert pd.read_csv(tmp_path / "table1.csv")["runs"].sum() == len(before)

    assert reproduce("isd", folder, tmp_path, *TABLE, "--jobs", "2") == 0
    assert outcome(tmp_path) == undisturbed
    assert before.items() < stored(tmp_path).items()


def test_a_dask_worker_killed_mid_run_gives_the_same_table(folder, tmp_path, undisturbed):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=str(tmp_path / "dask"),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        pids = client.run(os.getpid)

        def kill_a_busy_worker():
            wait_for(lambda: len(stored(tmp_path)) >= 3)
            while len(stored(tmp_path)) < RUNS:
                for worker, tasks in client.processing().items():
                    if tasks:
                        os.kill(pids[worker], KILL)
                        return pids[worker], len(stored(tmp_path))
            return None, RUNS

        killing = pool.submit(kill_a_busy_worker)
        address = cluster.scheduler_address
        assert reproduce("isd", folder, tmp_path, *TABLE, "--scheduler", address) == 0
        victim, done_by_then = killing.result()
        assert done_by_then < RUNS
        assert victim not in client.run(os.getpid).values()
    assert outcome(tmp_path) == undisturbed


def test_any_registered_recipe_can_be_a_column(folder, tmp_path):
    plain = {"preprocess": "minmax", "basis": "identity", "loss": "none", "graph": "identity"}
    mp.register("recipe", "nearest", plain | {"predictor": "knn", "predictor__n_neighbors": 1})
    options = "--parts", "table", "--sets", "all", "--methods", "nearest,EUCLID", "--repeats", "2"
    assert reproduce("isd", folder, tmp_path, *options) == 0
    errors = pd.read_csv(tmp_path / "runs.csv").groupby("method")["error"]
    assert errors.count().to_dict() == {"EUCLID": 4, "nearest": 4}
    assert "nearest" in (tmp_path / "table1.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("paper", "columns", "pictures"),
    [("isd", 7, {"refinements", "labels"}), ("ismets", 13, {"labels", "bases", "moons"})],
)
def test_a_quick_run_writes_every_table_and_picture(
    folder, tmp_path, capsys, paper, columns, pictures
):
    assert reproduce(paper, folder, tmp_path, "--quick", "--repeats", "1") == 0
    out, err = capsys.readouterr()
    assert out.strip() == (tmp_path / "table1.md").read_text(encoding="utf-8").strip()
    assert "left out unless --sets names them: mine" in err
    table = pd.read_csv(tmp_path / "table1.csv", index_col="method")
    assert len(table) == columns
    assert table.loc["EUCLID", "printed"] == {"isd": 0.083, "ismets": 0.088}[paper]
    assert {path.stem for path in tmp_path.glob("*.png")} == pictures
    assert pd.read_csv(tmp_path / "labels.csv").groupby("method").size().eq(5).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sets", "vot"], "Did you mean 'vote'?"),
        (["--methods", "ISDL1"], "Did you mean 'ISD-L1'?"),
        (["--parts", "moons"], "There is no part 'moons'"),
        (["--cap", "vote"], "Write NAME=N"),
        (["--cap", "vote:FSMM=1"], "There is no set, method or part 'FSMM'"),
    ],
)
def test_mistakes_are_explained_before_any_run(folder, tmp_path, capsys, options, message):
    assert reproduce("isd", folder, tmp_path, *options) == 1
    assert message in " ".join(capsys.readouterr().err.split())
    assert not stored(tmp_path)


def test_results_are_not_written_among_the_data(folder):
    assert reproduce("isd", folder, folder) == 1
    assert {path.name for path in folder.iterdir()} == {"vote.csv", "mine.csv"}


@pytest.mark.skipif(not BENCHMARK.exists(), reason="the benchmarks are not distributed")
def test_the_accuracy_benchmark_runs_every_method_on_two_workers(folder, tmp_path, monkeypatch):
    options = ["--output", str(tmp_path), "--repeats", "1", "--jobs", "2", "--sets", "vote"]
    monkeypatch.setattr(sys, "argv", [str(BENCHMARK), str(folder), *options])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(BENCHMARK), run_name="__main__")
    assert stop.value.code == 0
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert set(runs["study"]) == {"ours", "peers"}
    assert runs.groupby("method")["error"].count().eq(2).all()
    assert "Test error, 1/10 labelled" in (tmp_path / "accuracy.md").read_text(encoding="utf-8")


def test_stand_ins_are_called_so_and_genes_are_projected(folder, tmp_path):
    genes = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3_000))).add_prefix("gene")
    genes.assign(target=["a", "b"] * 15).to_parquet("genes-colon.parquet")
    options = "--parts", "table", "--methods", "ISMETSt,EUCLID", "--repeats", "2"
    assert reproduce("ismets", folder, tmp_path, *options, "--stand-ins", ".") == 0
    lines = (tmp_path / "table1.md").read_text(encoding="utf-8").splitlines()
    [row] = [line for line in lines if "genes-colon (stand-in)" in line]
    assert (row.count("(2)"), "[" in row) == (2, False)
    assert reproduce("isd", folder, tmp_path, "--stand-ins", ".") == 1
