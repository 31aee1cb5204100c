"""`label`, `fit` and `predict` on a folder of Parquet files."""

import gc
import os
import signal
import tracemalloc
from pathlib import Path

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import metricprop as mp
from metricprop._runtime import workers
from metricprop.labelling import _sources
from metricprop.labelling.files import _parquet as _folder

LABEL = "label parts --target kind --output labelled"


def rows(number, count=200, labelled=20):
    rng = np.random.default_rng(number)
    frame = pd.DataFrame({"x": rng.random(count), "y": rng.random(count)})
    frame["colour"] = rng.choice(["red", "blue"], count)
    frame["kind"] = truth(frame).where(frame.index < labelled)
    return frame


def truth(frame):
    return pd.Series(np.where(frame["x"] > 0.5, "oak", "ash"), frame.index, dtype=object)


def save(frames, folder="parts"):
    Path(folder).mkdir(exist_ok=True)
    for number, frame in enumerate(frames):
        frame.to_parquet(f"{folder}/part-{number}.parquet")


def visible():
    return sorted(path.name for path in Path().iterdir())


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(_sources, "_ROWS", (150, 150))
    monkeypatch.setattr(_folder, "_CELLS_AT_ONCE", 400)


def test_every_row_is_labelled_from_all_labels_and_a_sample(run):
    # pandas stores a column without labels as null, or as numbers.
    frames = [rows(0), rows(1, labelled=0), rows(2).assign(kind=np.nan), rows(3)[:0], rows(4)]
    save(frames)
    said = run(LABEL).err
    assert "Read 800 rows in 5 files" in said
    assert "40 labelled" in said
    assert "Filled in 760 labels" in said
    before, after = pd.concat(frames, ignore_index=True), pd.read_parquet("labelled")
    assert after[["x", "y", "colour"]].equals(before[["x", "y", "colour"]])
    assert after["kind_filled"].tolist() == before["kind"].isna().tolist()
    assert (after["kind"] == truth(after))[~after["kind_filled"]].all()
    assert (after["kind"] == truth(after)).mean() > 0.93
    assert (after["kind_confidence"] == 1)[~after["kind_filled"]].all()
    assert after["kind_confidence"].between(0.5, 1).all()
    assert visible() == ["labelled", "parts"]
    assert len(list(Path("labelled").iterdir())) == 6


def test_a_log_shows_each_step_and_how_far_it_is(run, monkeypatch):
    monkeypatch.setattr(mp._runtime.progress, "_BETWEEN_LINES", 0)
    save(map(rows, range(3)))
    said = run(LABEL).err
    for words in ("Finding the labelled rows: 1 of 3", "Step 3 of 4", "Labelling: 2 of 3 files"):
        assert words in said
    assert run(f"{LABEL} --quiet").err == ""


def test_other_columns_pass_through_in_their_own_types(run):
    table = pa.Table.from_pandas(rows(0), preserve_index=False)
    table = table.append_column("id", pa.array([None, *range(2**62, 2**62 + 199)]))
    table = table.append_column(
        "tags", pa.array([[("a", 1)]] * 200, pa.map_(pa.string(), pa.int8()))
    )
    Path("parts").mkdir()
    pq.write_table(table, "parts/0.parquet")
    run(LABEL, "--drop", "id,tags")
    kept = ["x", "colour", "id", "tags"]
    assert pq.read_table("labelled/0.parquet").select(kept).equals(table.select(kept))


@pytest.mark.parametrize(
    ("stored", "flags"),
    [
        (lambda kind: kind.map({"ash": 1, "oak": 2}), ""),
        (lambda kind: kind.map({"ash": 1, "oak": 2}).fillna(-1).astype("int8"), "--unlabeled=-1"),
        (lambda kind: kind.map({"ash": False, "oak": True}).astype("boolean"), ""),
        (lambda kind: kind.astype("category"), ""),
        (lambda kind: kind.fillna("?"), ""),
    ],
)
def test_labels_are_filled_in_as_they_are_stored(run, stored, flags):
    save(frame.assign(kind=stored(frame["kind"])) for frame in map(rows, range(2)))
    run(f"{LABEL} {flags}")
    after = pd.read_parquet("labelled")
    assert after["kind_filled"].sum() == 360
    assert (after["kind"].astype(object) == stored(truth(after)).astype(object)).mean() > 0.93


def test_a_declared_class_is_one_even_if_it_looks_like_a_gap(run):
    frames = map(rows, range(2))
    save(f.assign(kind=f["kind"].replace("ash", "NA").astype("category")) for f in frames)
    run(LABEL)
    after = pd.read_parquet("labelled")
    assert (after["kind"] == truth(after).replace("ash", "NA")).mean() > 0.93


def test_unsure_rows_stay_empty(run):
    save(map(rows, range(2)))
    run(LABEL, "--min-confidence", "0.9")
    after = pd.read_parquet("labelled")
    assert after["kind"].isna().any()
    assert after["kind"].isna().equals(after["kind_confidence"] < 0.9)


def test_a_regression_fills_whole_numbers_with_values_and_intervals(run):
    frames = [rows(number) for number in range(2)]
    save(
        f.assign(kind=(100 * f["x"]).round().where(f["kind"].notna()).astype("Int64"))
        for f in frames
    )
    run(LABEL, "--task", "regression")
    after = pd.read_parquet("labelled")
    assert (after["kind"] - 100 * after["x"]).abs().mean() < 2
    assert after["kind"].between(after["kind_low"], after["kind_high"]).all()


def test_what_dask_wrote_keeps_its_index_and_its_folders(run):
    frame = rows(0, 400, 400).set_axis(np.arange(400) * 3)
    expected = frame["colour"].map({"red": "oak", "blue": "ash"})
    frame["kind"] = expected.where(frame["x"] < 0.2)
    dd.from_pandas(frame, 2).to_parquet("parts", partition_on="colour")
    assert "Warning" not in run(LABEL).err
    after = dd.read_parquet("labelled").compute().sort_index()
    assert after["kind"].to_dict() == expected.to_dict()
    assert after["colour"].tolist() == frame["colour"].tolist()
    assert "partitioned by 'colour'" in run("label parts -t colour -o other", status=1).err


def test_a_folder_s_model_predicts_a_folder_as_it_does_each_file(run):
    save([rows(0), rows(1)[["kind", "y", "colour", "x"]]])
    run("fit parts --target kind --output model")
    assert "Predicted 400 labels" in run("predict model parts --output predicted").err
    run("predict model parts/part-1.parquet --output one.parquet")
    ours, theirs = map(pd.read_parquet, ("predicted/part-1.parquet", "one.parquet"))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.drop(columns="y"), "part-0.parquet lacks the column 'y'"),
        (lambda f: f.assign(z=1), "part-0.parquet has the column 'z'"),
        (lambda f: f.assign(y="high"), "part-0.parquet has text in the column 'y'"),
        (lambda f: f.assign(y=f["y"].mask(f.index == 3, np.inf)), "Row 4 of part-0.parquet"),
        (lambda f: f.assign(y=f["y"].mask(f.index == 150, np.inf)), "part-0.parquet"),
    ],
)
def test_a_file_that_disagrees_is_named_and_nothing_is_written(run, spoil, message):
    save([spoil(rows(0)), rows(1), rows(2)])
    assert message in run(LABEL, status=1).err
    assert visible() == ["parts"]


def test_damaged_and_foreign_files_are_named(run):
    save(map(rows, range(2)))
    Path("parts/more.csv").write_text("x,y\n")
    assert "more.csv" in run(LABEL, status=1).err
    Path("parts/more.csv").unlink()
    Path("parts/part-1.parquet").write_bytes(Path("parts/part-1.parquet").read_bytes()[:-9])
    assert "part-1.parquet is damaged" in run(LABEL, status=1).err


def test_only_our_own_output_is_replaced_unasked(run):
    save(map(rows, range(2)))
    save([rows(7)] * 3, "labelled")
    assert "--force" in run(LABEL, status=1).err
    run(LABEL, "--force")
    run(LABEL)
    assert len(pd.read_parquet("labelled")) == 400
    for name in ("notes.txt", "README", ".hidden"):
        Path("labelled", name).write_text("mine")
        assert name in run(LABEL, "--force", status=1).err
    for output in ("parts", "parts/labelled", "."):
        assert "within" in run("label parts -t kind --force -o", output, status=1).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("label parts -t kind", "--output"),
        ("label empty -t kind -o out", "no Parquet files"),
        ("evaluate parts -t kind", "take a folder"),
        (f"{LABEL} --skip-row 2", "--skip-row"),
        (f"{LABEL} --decimal ;", "--decimal must be"),
        (f"{LABEL} --last-year 24", "--last-year must be"),
        (f"{LABEL} --scheduler nonsense://here", "no Dask scheduler"),
        ("label parts/part-0.parquet -t kind --scheduler anywhere", "--scheduler is for"),
    ],
)
def test_what_does_not_go_with_a_folder_is_refused(run, line, message):
    save([rows(0)])
    Path("empty").mkdir()
    assert message in run(line, status=1).err


def test_a_stopped_run_leaves_the_old_output_and_nothing_else(run, monkeypatch):
    save(map(rows, range(3)))
    run(LABEL, "--jobs", "1")
    before, written, seen = pd.read_parquet("labelled"), _sources.write_batches, []

    def stop_at_the_last(batches, path):
        seen.append([name for name in visible() if not name.startswith(".")])
        if len(seen) == 3:
            raise KeyboardInterrupt
        written(batches, path)

    monkeypatch.setattr(_sources, "write_batches", stop_at_the_last)
    run(LABEL, "--jobs", "1", "--seed", "1", status=130)
    assert seen[-1] == visible() == ["labelled", "parts"]
    assert pd.read_parquet("labelled").equals(before)


@pytest.mark.slow
def test_ten_times_the_files_take_no_more_memory(run, monkeypatch):
    monkeypatch.setattr(_folder, "_CELLS_AT_ONCE", 1 << 20)

    def peak(n_files):
        save(rows(number, 2_000, 40 * (number == 0)) for number in range(n_files))
        gc.freeze()  # or what earlier tests left would decide when garbage is collected
        gc.collect()
        tracemalloc.start()
        try:
            run(LABEL, "--jobs", "1")
            return tracemalloc.get_traced_memory()[1]
        finally:
            gc.unfreeze()
            tracemalloc.stop()

    peak(1)
    few = peak(2)
    assert peak(20) < 1.2 * few


class Killer(distributed.SchedulerPlugin):
    """Kills a worker as soon as the first file of the output has been written."""

    def __init__(self, pids):
        self.pids, self.killed, self.folder = pids, None, Path.cwd()

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if finish == "memory" and not self.killed and any(self.folder.glob(".labelled*/part-*")):
            self.killed = self.pids[worker]
            os.kill(self.killed, signal.SIGKILL)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_writes_what_this_machine_does(run):
    frames = [rows(number) for number in range(8)]
    save(frames)
    run("label parts --target kind --output local")
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            local_directory="dask",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        killer = Killer(client.run(os.getpid))
        cluster.scheduler.add_plugin(killer)
        run(LABEL, "--scheduler", cluster.scheduler_address)
        assert killer.killed
        assert sorted(os.listdir("labelled")) == sorted(os.listdir("local"))  # noqa: PTH208
        assert pd.read_parquet("labelled").equals(pd.read_parquet("local"))

        run("fit parts --target kind --output model")
        save([rows(0).assign(colour="green"), rows(1).assign(colour="grey")], "new")
        said = run("predict model new -o predicted --scheduler", cluster.scheduler_address).err
        assert said.count("'colour' has values that the model has not seen") == 1
        lazy = mp.load("model").predict(dd.from_pandas(frames[0], 2))
        assert lazy.compute().tolist() == mp.load("model").predict(frames[0]).tolist()


@pytest.mark.parametrize("lost", [False, True])
def test_a_cluster_without_workers_or_one_that_goes_away_is_one_message(run, monkeypatch, lost):
    save([rows(0)])
    monkeypatch.setattr(workers, "_PATIENCE", 2)
    with distributed.LocalCluster(
        host="127.0.0.1", n_workers=0, processes=False, protocol="tcp", dashboard_address=None
    ) as cluster:
        if lost:  # between two looks at the tasks
            monkeypatch.setattr(distributed.Client, "wait_for_workers", lambda *_: cluster.close())
        said = run(LABEL, "--scheduler", cluster.scheduler_address, status=1).err
    assert "has no workers, or was lost" in said.splitlines()[-1]
    assert visible() == ["parts"]
