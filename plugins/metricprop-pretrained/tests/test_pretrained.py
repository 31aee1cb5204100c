"""These download the two default models, and MiniLM."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from sentence_transformers import SentenceTransformer

import metricprop as mp
from metricprop.testing import check
from metricprop_pretrained import _kinds

TEXTS = ["My card was stolen", "I lost my wallet", "Someone took my bag", "What is the rate?"]
TEXTS += ["How much are the fees?", "What does a transfer cost?"]
X, Y = pd.DataFrame({"note": TEXTS}), [*"aaabbb"]
NEW = pd.DataFrame({"note": ["A thief has my purse", "Is there a charge for that?"]})


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("METRICPROP_CACHE", str(tmp_path / "cache"))


def fit(rows=X, y=Y, **settings):
    kind = mp.create("column", "sentence-transformer", **settings)
    return mp.MetricPropagation(columns={"note": kind}).fit(rows, y)


def drawn(name, size):
    picture = Image.new("RGB", (96, 96), "white")
    getattr(ImageDraw.Draw(picture), name)([10, 10, size, size], fill="navy")
    picture.save(path := f"{name}-{size}.png")
    return path


@pytest.mark.parametrize("settings", [{}, {"model": "sentence-transformers/all-MiniLM-L6-v2"}])
def test_texts_get_the_library_s_own_embedding_and_labels_by_meaning(settings):
    kind = mp.create("column", "sentence-transformer", **settings)
    found = kind.transform(X["note"], kind.fit(X["note"], None, None))
    np.testing.assert_allclose(found, SentenceTransformer(kind.model).encode(TEXTS), atol=1e-5)
    assert fit(**settings).predict(NEW).tolist() == ["a", "b"]


def test_it_keeps_the_laws():
    assert "any_batch" in check(mp.create("column", "sentence-transformer"), max_examples=2).held
    pictures = type(mp.create("column", "image-transformer"))
    with pytest.MonkeyPatch.context() as patch:
        examples = [drawn(name, size) for name in ("ellipse", "rectangle") for size in (50, 80)]
        patch.setattr(pictures, "examples", examples, raising=False)
        assert "any_batch" in check(pictures(), max_examples=1).held


def test_a_second_fit_runs_no_model_unless_the_cache_is_off(monkeypatch):
    first = fit()
    monkeypatch.setattr(_kinds, "_network", None)
    np.testing.assert_array_equal(fit().embed(), first.embed())
    with pytest.raises(TypeError):
        fit(cache=False)


def test_a_damaged_cache_costs_only_time():
    Path("cache").mkdir()
    Path("cache/embeddings.sqlite").write_bytes(b"no database" * 99)
    with pytest.warns(mp.DataWarning, match="cache .* cannot be used"):
        assert fit().predict(NEW).tolist() == ["a", "b"]


def test_a_saved_model_keeps_its_revision_and_says_if_that_is_gone():
    SentenceTransformer(_kinds.SentenceKind().model).save("folder")
    for source in ({}, {"model": "folder"}):
        (model := fit(**source)).save("m")
        assert len(mp.load("m")._encoder.columns[0].state[1]) == 40
        np.testing.assert_array_equal(mp.load("m").predict_proba(NEW), model.predict_proba(NEW))
    _kinds._network.cache_clear()
    Path("folder/README.md").write_text("changed")
    with pytest.raises(mp.InputError, match="not those of the revision"):
        mp.load("m").predict(pd.DataFrame({"note": ["never seen"]}))
    Path("folder").rename("moved")
    with pytest.raises(
        mp.InputError, match=r"Cannot get the model '.*folder' at the revision \w{40}"
    ):
        mp.load("m").predict(pd.DataFrame({"note": ["never seen"]}))


def test_no_code_of_a_model_s_is_run():
    Path("folder").mkdir()
    Path("folder/own.py").write_text("open('ran', 'w')")
    settings = '{"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}'
    Path("folder/config.json").write_text(settings)
    with pytest.raises(mp.InputError, match="no code of its own"):
        fit(model="folder")
    assert not Path("ran").exists()


def test_an_empty_text_or_an_unreadable_picture_is_named_and_keeps_its_row():
    with pytest.warns(mp.DataWarning, match="'note' has no value in 1 rows, such as row 6"):
        assert len(fit(pd.DataFrame({"note": [*TEXTS, " "]}), [*Y, None]).transduction_) == 7
    paths = [drawn(name, size) for name in ("ellipse", "rectangle") for size in (50, 65, 80)]
    Path("cut.png").write_bytes(Path(paths[0]).read_bytes()[:90])
    model = mp.MetricPropagation(columns={"file": "image-transformer"})
    with pytest.warns(mp.DataWarning, match=r"2 of 'file'.*'cut.png' \(row 0\), 'absent.png'"):
        model.fit(pd.DataFrame({"file": ["cut.png", *paths, "absent.png"]}), [None, *Y, None])
    assert len(model.transduction_) == 8
    new = pd.DataFrame({"file": [drawn("ellipse", 72), drawn("rectangle", 72)]})
    assert model.predict(new).tolist() == ["a", "b"]
    with pytest.raises(mp.InputError, match="No cell of 'file' can be read"):
        model.fit(pd.DataFrame({"file": [*"abcdef"]}), Y)


def test_the_command_takes_the_kind_and_otherwise_loads_no_model():
    pd.concat([X.assign(topic=Y), NEW]).to_csv("in.csv", index=False)
    done = mp.labelling.label("in.csv", target="topic", columns={"note": "sentence-transformer"})
    assert done.table()["topic"].tolist() == [*Y, "a", "b"]
    code = "import sys, metricprop as mp; mp.labelling.label('in.csv', target='topic'); "
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)


def test_the_gallery_s_example_labels_and_finds_its_pictures():
    if not (script := Path(__file__).parents[1] / "examples" / "pictures.py").exists():
        pytest.skip("the example is not distributed")
    names = runpy.run_path(str(script))
    assert np.mean(names["model"].transduction_ == names["truth"]) > 0.9
    assert (names["truth"][names["found"]] == names["truth"][-1]).all()
