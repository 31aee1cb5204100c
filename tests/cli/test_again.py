"""Running a command again, on its output, over a file, or with the model that it saved."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metricprop as mp
from metricprop._estimator import remember

pytestmark = pytest.mark.filterwarnings("always::metricprop.DataWarning")

CLASS = np.arange(60) % 3
TRUTH = np.array(["ash", "elm", "oak"], object)[CLASS]
NOISE = np.random.default_rng(0).normal(size=60)


def save(name="in.csv", sep=",", **columns):
    given = np.where(np.arange(60) < 30, TRUTH, None)
    frame = pd.DataFrame({**(columns or {"x": 3 * CLASS + NOISE}), "kind": given})
    frame.to_csv(name, sep=sep, index=False)


def read(name):
    return {".xlsx": pd.read_excel, ".csv": pd.read_csv}.get(Path(name).suffix, pd.read_parquet)(
        name
    )


def predicted(run, name, *flags):
    said = run(f"predict m {name} -o p.csv", *flags).err
    return pd.read_csv("p.csv", sep=None, engine="python").prediction.tolist(), said


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("target", ["kind", "amount --task regression --drop kind"])
def test_a_second_run_changes_nothing(run, suffix, target):
    save(x=3 * CLASS + NOISE, amount=np.where(np.arange(60) < 30, CLASS + NOISE / 9, np.nan))
    run(f"label in.csv -t {target} -o first{suffix}")
    said = run(f"label first{suffix} -t {target} -o second{suffix}").err
    assert "30 labelled" in said
    pd.testing.assert_frame_equal(read(f"second{suffix}"), read(f"first{suffix}"))


def test_a_second_run_on_a_folder_changes_nothing(run):
    save()
    Path("parts").mkdir()
    read("in.csv").to_parquet("parts/a.parquet")
    run("label parts -t kind -o first")
    assert "30 labelled" in run("label first -t kind -o second").err
    pd.testing.assert_frame_equal(read("second"), read("first"))
    run("label first -t kind -o sure --min-confidence 0.9")
    sure = read("sure")[30:]
    assert sure.kind.isna().any()
    assert sure.kind.notna().equals(sure.kind_filled)


def test_a_guess_that_is_typed_over_or_unmarked_is_given(run):
    save()
    run("label in.csv -t kind -o first.csv")
    first = read("first.csv")
    first.loc[40, "kind"] = "fir"
    first.to_csv("typed.csv", index=False)
    assert "31 labelled" in run("label typed.csv -t kind -o o.csv").err
    assert read("o.csv").loc[40, ["kind", "kind_filled"]].tolist() == ["fir", False]
    first.assign(kind_filled=first.kind_filled & (first.index != 40)).to_csv("t.csv", index=False)
    assert "31 labelled" in run("label t.csv -t kind -o p.csv").err
    assert read("p.csv").kind[40] == "fir"


def test_guesses_follow_the_labels_and_the_least_confidence(run):
    save()
    run("label in.csv -t kind -o first.csv")
    first = read("first.csv")
    first.loc[:29, "kind"] = first.kind.replace("ash", "fir")
    first.loc[0, "kind"] = "elm"
    first.replace({True: "WAHR", False: "FALSCH"}).to_csv("t.csv", index=False)
    run("label t.csv -t kind -o o.csv")
    assert "ash" not in set(read("o.csv").kind)
    run("label first.csv -t kind -o o.csv --min-confidence 1 --force")
    assert read("o.csv").kind.count() == 30 + read("o.csv").kind_filled.sum() < 60


def test_the_user_s_own_columns_are_not_taken_for_ours(run):
    save(x=3 * CLASS + NOISE, kind_confidence=0.5, kind_filled="by post")
    run("label in.csv -t kind -o first.csv")
    run("label first.csv -t kind -o second.csv")
    assert read("second.csv").equals(read("first.csv"))
    assert read("second.csv").iloc[:, :3].equals(read("in.csv").iloc[:, :3])


@pytest.mark.parametrize("output", ["o.xlsx", "o" * 300 + ".csv", "link.csv"])
@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_what_cannot_be_written_is_found_before_the_fit(run, monkeypatch, output):
    save(x=NOISE, text="x" * 40_000)
    Path("link.csv").symlink_to("absent/o.csv")
    monkeypatch.setattr(mp.MetricPropagation, "fit", lambda *_: pytest.fail("fitted"))
    said = run(f"label in.csv -t kind -o {output}", status=1).err
    assert ("row 2 of 'text'" if output == "o.xlsx" else "Cannot write") in said
    assert sorted(os.listdir()) == ["in.csv", "link.csv"]  # noqa: PTH208


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("writer", ["atomic_write", "atomic_folder"])
def test_sigterm_leaves_nothing(tmp_path, writer):
    script = (
        f"import sys\nfrom metricprop._runtime.atomic import {writer}\n"
        f"with {writer}(sys.argv[1]):\n    print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "o"], **pipes) as child:
        assert child.stdout.readline()
        assert len(list(tmp_path.iterdir())) == 1
        child.terminate()
        assert child.wait() == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_a_model_remembers_the_decimal_mark_unless_a_file_shows_another(run):
    weight = 3000 * CLASS + 2000 + np.arange(60)
    save(sep="\t", weight=[f"{w:,}".replace(",", ".") for w in weight])
    run("fit in.csv -t kind --decimal , -o m")
    mp.load("m").save("m")
    assert predicted(run, "in.csv")[0] == TRUTH.tolist()
    save("new.csv", weight=weight + 0.5)
    assert predicted(run, "new.csv")[0] == TRUTH.tolist()


def test_a_mark_that_the_fitted_file_proved_settles_what_would_be_ambiguous(run):
    save(sep=";", x=[f"{k},{row + 10}" for row, k in enumerate(CLASS)])
    run("fit in.csv -t kind -o m")
    save("new.csv", sep=";", x=[f"{k},125" for k in CLASS])
    save("plain.csv", x=[f"{k}.125" for k in CLASS])
    assert predicted(run, "new.csv")[0] == predicted(run, "plain.csv")[0] == TRUTH.tolist()


@pytest.mark.parametrize("reading", [[], {"other": 1}, {"decimal": 5}, {"missing": [1]}])
def test_a_model_whose_memory_is_damaged_is_refused(run, reading):
    save(x=3 * CLASS + NOISE)
    run("fit in.csv -t kind -o m")
    remember(model := mp.load("m"), reading)
    model.save("m")
    assert "damaged" in run("predict m in.csv", status=1).err


def test_a_model_remembers_what_marks_a_gap(run):
    save(x=3 * CLASS + NOISE / 9, z=np.where(np.arange(60) % 7, CLASS, -999))
    run("fit in.csv -t kind --missing=-999 -o m")
    for name, gap in {"marked.csv": -999.0, "empty.csv": np.nan}.items():
        save(name, x=3 * CLASS + NOISE / 9, z=gap)
        run(f"predict m {name} -o of-{name}")
    assert read("of-marked.csv").drop(columns="z").equals(read("of-empty.csv").drop(columns="z"))


def test_a_model_remembers_the_order_and_the_century_of_dates(run):
    save(day=[f"{row % 28 + 1}/{4 * k + 1}/2024" for row, k in enumerate(CLASS)])
    run("fit in.csv -t kind -o m")
    save("new.csv", Day=[f"2/{4 * k + 1}/2024" for k in CLASS])
    assert predicted(run, "new.csv")[0] == TRUTH.tolist()
    assert set(predicted(run, "new.csv", "--month-first")[0]) == {"ash"}
    save(day=[f"16-Mar-{10 + 20 * k + row % 5}" for row, k in enumerate(CLASS)])
    run("fit in.csv -t kind --last-year 1999 -o m")
    assert predicted(run, "in.csv")[0] == TRUTH.tolist()


def test_na_is_a_category_in_new_files_if_it_was_one_in_the_fit(run):
    save(region=np.array(["EU", "NA", "AS"])[CLASS])
    run("fit in.csv -t kind -o m")
    labels, said = predicted(run, "in.csv")
    assert (labels, "has not seen" in said) == (TRUTH.tolist(), False)
    run("fit in.csv -t kind --categorical region -o m")
    assert mp.load("m").metrics().shape[1] == 3
    assert predicted(run, "in.csv")[0] == TRUTH.tolist()


@pytest.mark.parametrize("late", ["late", 1e6])
def test_a_column_that_was_empty_is_named_when_it_is_filled_and_may_be_absent(run, late):
    save(x=9 * CLASS + NOISE, remark=None)
    run("fit in.csv -t kind -o m")
    save("new.csv", x=9 * CLASS + NOISE, remark=late)
    labels, said = predicted(run, "new.csv")
    assert "'remark' was empty in the fit" in said
    save("new.csv", x=9 * CLASS + NOISE)
    assert labels == predicted(run, "new.csv")[0] == TRUTH.tolist()


def test_the_summary_counts_the_rows(run):
    save(x=NOISE, site="north")
    with Path("in.csv").open("a") as file:
        file.write("\nSource: the survey\n")
    said = run("label in.csv -t kind --skip-row 3").err
    assert "Read 59 rows, 29 labelled" in said
    assert "Skipped 3 rows." in said
    assert "Filled in 30 labels" in said


def test_a_row_without_any_value_is_reported(run):
    save(x=np.where(np.arange(60) == 40, "-", (3 * CLASS + NOISE).astype(str)))
    assert "no value to learn from: 1, first row 42" in run("label in.csv -t kind").err
    assert "no value to learn from" not in run("label in.csv -t kind --skip-row 42").err


def test_a_model_of_an_earlier_release_still_knows_its_gaps(run):
    folder = Path(__file__).parents[1] / "fixtures" / "models" / "0.2.0"
    rows = pd.read_csv(folder / "rows.csv")
    rows.fillna({"length": -999}).to_csv("in.csv", index=False)
    run("predict", str(folder / "from-file.model"), "in.csv", "-o", "p.csv")
    expected = mp.load(folder / "from-file.model").predict_proba(rows).max(axis=1)
    np.testing.assert_allclose(pd.read_csv("p.csv").confidence, expected, atol=1e-4)
