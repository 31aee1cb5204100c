import datetime
import decimal
import io
import json
import os
import random
import signal
import sys
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixtures.models.make import answers
from hypothesis import given, settings, strategies as st
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError

import metricprop as mp
from metricprop._plugins import registry
from metricprop.fields import DiagonalField
from metricprop.interfaces import Basis, MetricField, Predictor, Projection

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
RECIPES = [e.name for e, plugin in registry.claims("recipe") if plugin.name == "builtin"]
RNG = np.random.default_rng(0)
CODES = np.arange(30) % 3
X, NEW = RNG.normal(size=(30, 3)) + CODES[:, None], RNG.normal(size=(7, 3))
Y = np.where(np.arange(30) < 21, CODES, -1)


class Centroids(Predictor):
    power: float = 1.0

    def prepare(self, field, data):
        return {"means": np.array([data.X[data.y == c].mean(0) for c in range(data.y.max() + 1)])}

    def scores(self, field, y, queries, state):
        return 1 / (1 + queries.field().distances(state["means"])) ** self.power


class Doubled(Basis):
    def project(self, data):
        width = data.X.shape[1]
        return Projection(matrix=2 * np.eye(width), offset=np.zeros(width))


@dataclass(frozen=True, kw_only=True, eq=False)
class Round(MetricField):
    scale: float

    def matrices(self):
        return np.tile(self.scale * np.eye(self.points.shape[1]), (len(self.points), 1, 1))

    def distances(self, others):
        return self.scale * ((self.points[:, None] - others) ** 2).sum(axis=2)

    def take(self, rows):
        return Round(points=self.points[rows], scale=self.scale)

    def extend(self, points, backend, *, affinity=None):
        return Round(points=points, scale=self.scale)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.model"


@pytest.fixture
def members(path):
    mp.MetricPropagation().fit(X, Y).save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, members, **changes):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            if name == "model.json" and changes:
                content = json.dumps({**json.loads(content), **changes})
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def reloaded(model, path):
    model.save(path)
    return mp.load(path)


def assert_same(model, loaded, rows, **options):
    for method in ("predict", "predict_proba", "pairwise_distances", "metrics", "explain"):
        ours, theirs = (np.asarray(getattr(m, method)(rows, **options)) for m in (model, loaded))
        np.testing.assert_array_equal(theirs, ours, strict=True)
    np.testing.assert_array_equal(loaded.transduction_, model.transduction_, strict=True)


@pytest.mark.parametrize("name", RECIPES)
def test_a_loaded_model_answers_bit_for_bit(name, path):
    model = mp.recipe(name).fit(X, Y)
    loaded = reloaded(model, path)
    assert_same(model, loaded, NEW)
    assert loaded.certificate_ == model.certificate_
    assert loaded.solution_.history == model.solution_.history
    assert loaded.solution_.status is model.solution_.status
    assert not hasattr(loaded, "problem_")
    assert repr(loaded) == repr(model)
    assert_same(model, loaded.fit(X, Y), NEW)


@pytest.mark.parametrize(
    "saved", sorted(FIXTURES.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_model_of_an_earlier_release_answers_as_it_did(saved, path):
    expected = json.loads(saved.with_suffix(".json").read_text())
    rows = pd.read_csv(saved.with_name("rows.csv"))
    for model in (mp.load(saved), reloaded(mp.load(saved), path)):
        found = answers(saved.stem, model, rows)
        assert found.keys() == expected.keys()
        for key, value in found.items():
            if value.dtype.kind == "f":
                np.testing.assert_allclose(value, expected[key], atol=1e-9, err_msg=key)
            else:
                assert value.tolist() == expected[key], key


def test_every_recipe_has_a_fixture():
    assert {saved.stem for saved in FIXTURES.glob("*/*.model")} >= set(RECIPES)


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
@settings(max_examples=15)
@given(
    names=st.lists(st.text(), min_size=3, max_size=3, unique=True),
    words=st.lists(st.text(min_size=1).map("w{}w".format), min_size=3, max_size=3, unique=True),
    basis=st.sampled_from(["identity", "pca", "discriminant"]),
    preprocess=st.sampled_from(["auto", "minmax"]),
    seed=st.integers(0, 99),
)
def test_any_frame_survives(tmp_path_factory, names, words, basis, preprocess, seed):
    rng, words = np.random.default_rng(seed), np.array(words, dtype=object)
    days = np.datetime64("2024-01-01") + rng.integers(0, 99, 30)
    numbers = np.where(rng.random(30) < 0.1, np.nan, X[:, 0])
    frame = pd.DataFrame(dict(zip(names, [numbers, rng.choice(words, 30), days], strict=True)))
    model = mp.MetricPropagation(basis=basis, preprocess=preprocess)
    model.fit(frame, np.where(Y < 0, None, words[Y]))
    loaded = reloaded(model, tmp_path_factory.mktemp("any") / "m")
    assert_same(model, loaded, frame.iloc[::-1, ::-1])
    assert list(loaded.feature_names_in_) == names


@pytest.mark.parametrize(
    "classes",
    [
        [True, False],
        [1.0, 2.0],
        ["a", "b"],
        [b"a", b"\xff"],
        [10**30, 1],
        [decimal.Decimal("1.5"), decimal.Decimal(2)],
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
        [datetime.time(1), datetime.time(2)],
        list(pd.date_range("2024", periods=2, tz="UTC")),
        list(pd.to_timedelta([1, 2], unit="D")),
        list(pd.period_range("2024-01", periods=2, freq="M")),
        list(pd.interval_range(0, 2)),
        [(1, "a"), (2, "b")],
    ],
    ids=lambda classes: type(classes[0]).__name__,
)
def test_labels_keep_their_type(classes, path):
    labels = pd.Series([None if code in (-1, 2) else classes[code] for code in Y], dtype=object)
    model = mp.recipe("euclidean").fit(X, labels)
    found = reloaded(model, path).classes_.tolist()
    assert found == sorted(classes)
    assert {type(label) for label in found} == {type(classes[0])}


def test_a_given_graph_and_a_fit_without_labels(path):
    edges = np.exp(-((X[:, None] - X) ** 2).sum(axis=2))
    model = mp.MetricPropagation(graph="precomputed").fit(X, Y, affinity=edges)
    assert_same(model, reloaded(model, path), X[:4], affinity=edges[:4])
    model = mp.MetricPropagation(preprocess=None).fit(X, pairs=[(0, 3, 1), (0, 1, -1)])
    np.testing.assert_array_equal(reloaded(model, path).metrics(NEW), model.metrics(NEW))


def test_saving_again_gives_the_same_bytes(members, path):
    mp.load(path).save(again := path.with_name("again"))
    assert again.read_bytes() == path.read_bytes()


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


INDEXES = {
    "text": pd.Index([f"{n}é\0" for n in range(30)], name="who"),
    "gaps": pd.Index([None, *"abcdefghijklmnopqrstuvwxyzABC"]),
    "numbers": pd.Index([np.nan, *range(29)]),
    "times": pd.to_datetime(np.arange(30) ** 2, unit="D").rename("when"),
    "levels": pd.MultiIndex.from_product([["a", "b"], range(15)], names=["site", "plot"]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_an_index_is_saved_only_when_asked_for(index, path):
    mp.recipe("euclidean").fit(pd.DataFrame(X), Y).save(plain := path.with_name("plain"))
    model = mp.recipe("euclidean").fit(pd.DataFrame(X, index), Y)
    model.save(path)
    assert path.read_bytes() == plain.read_bytes()
    model.save(path, index=True)
    pd.testing.assert_index_equal(mp.load(path).review().index, index)


def test_an_index_of_nullable_text_keeps_its_gap(path):
    index = INDEXES["gaps"].astype("string")
    mp.recipe("euclidean").fit(pd.DataFrame(X, index), Y).save(path, index=True)
    pd.testing.assert_index_equal(mp.load(path).review().index.astype("string"), index)


def test_one_long_name_in_an_index_costs_its_own_length(path):
    model = mp.recipe("euclidean").fit(pd.DataFrame(X, ["w" * 50_000, *map(str, range(29))]), Y)
    model.save(path, index=True)
    assert 50_000 < sum(map(len, unpacked(path).values())) < 100_000


def test_an_index_of_padded_text_as_earlier_releases_saved_it_is_read(members, path):
    names, state = [f"row {n}" for n in range(30)], json.loads(members["model.json"])["state"]
    state["index"] = [{"type": "tuple", "value": ["who", {"type": "array", "value": "i.npy"}]}]
    rewrite(path, members | {"i.npy": npy(np.array(names))}, state=state)
    pd.testing.assert_index_equal(mp.load(path).review().index, pd.Index(names, name="who"))


@pytest.mark.parametrize("name", ["default", "ismets", "regressor", "sampled", "sparse"])
def test_a_nan_in_any_array_is_refused(name, path):
    whole = unpacked(FIXTURES / "0.2.0" / f"{name}.model")
    arrays = {m: np.load(io.BytesIO(whole[m])) for m in whole if m != "model.json"}
    floats = {m: array for m, array in arrays.items() if array.dtype.kind == "f" and array.size}
    assert len(floats) > 5
    for member, array in floats.items():
        array.flat[-1] = np.nan
        with pytest.raises(mp.InputError, match="is damaged"):
            mp.load(rewrite(path, whole | {member: npy(array)}))


def test_an_unfitted_model_is_not_saved(path):
    with pytest.raises(NotFittedError):
        mp.MetricPropagation().save(path)


def test_a_plugin_predictor_is_saved_by_name_and_is_needed(path):
    model = mp.MetricPropagation(predictor=Centroids(power=2.0)).fit(X, Y)
    with pytest.raises(mp.InputError, match=r"register\('predictor', NAME, Centroids\)"):
        model.save(path)
    mp.register("predictor", "centroids", Centroids)
    assert_same(model, reloaded(model, path), NEW)
    registry.registered.clear()
    with pytest.raises(mp.PluginError, match=r"needs the predictor 'centroids'.*register"):
        mp.load(path)


def test_a_plugin_field_is_saved_by_name(path):
    mp.register("field", "round", Round)
    model = mp.recipe("euclidean").fit(X, Y)
    model._result = replace(model._result, metrics=Round(points=model.field_.points, scale=3.0))
    assert_same(model, reloaded(model, path), NEW)


def test_a_missing_plugin_is_named(members, path):
    text = members["model.json"].replace(b'"diagonal"', b'"wavy"')
    members["model.json"] = text.replace(b'"package": "metricprop"', b'"package": "waves"')
    with pytest.raises(mp.PluginError, match=r"field 'wavy'\. Install the plugin waves"):
        mp.load(rewrite(path, members))


def test_without_a_part_of_the_fit_a_model_predicts_but_does_not_refit(path):
    mp.register("basis", "doubled", Doubled)
    model = mp.MetricPropagation(basis=Doubled()).fit(X, Y)
    model.save(path)
    registry.registered.clear()
    with pytest.warns(mp.DataWarning, match="basis 'doubled'.*cannot refit"):
        loaded = mp.load(path)
    assert_same(model, loaded, NEW)
    with pytest.raises(mp.InputError, match="missing when the model was loaded"):
        loaded.fit(X, Y)


def test_a_transformer_is_saved_as_its_matrix(path):
    model = mp.MetricPropagation(basis=PCA(2), random_state=np.random.RandomState(0)).fit(X, Y)
    loaded = reloaded(model, path)
    assert_same(model, loaded, NEW)
    with pytest.raises(mp.InputError, match=r"PCA \(not saved"):
        loaded.fit(X, Y)


def test_a_missing_back_end_falls_back_to_the_cpu(members, path):
    expected = mp.load(path).predict_proba(NEW)
    members["model.json"] = members["model.json"].replace(b'"cpu"', b'"elsewhere"')
    with pytest.warns(mp.DataWarning, match="back end 'elsewhere'"):
        np.testing.assert_array_equal(mp.load(rewrite(path, members)).predict_proba(NEW), expected)


def test_a_newer_format_is_named(members, path):
    with pytest.raises(mp.InputError, match=r"format 99, from metricprop 9\.0.*Upgrade"):
        mp.load(rewrite(path, members, version=99, written_by="9.0", state=None))


def test_other_files_are_named(members, path):
    whole = path.read_bytes()
    for content, message in [
        (b"", "not a metricprop model"),
        (b"a,b\n1,2\n", "not a metricprop model"),
        (whole[: len(whole) // 2], "is damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(mp.InputError, match=message):
            mp.load(path)
    with pytest.raises(mp.InputError, match="Cannot read"):
        mp.load(path.with_name("absent"))


def test_a_pickled_array_is_refused_unopened(members, path):
    class Witness:
        def __reduce__(self):
            return Path.touch, (path.with_name("ran"),)

    members["arrays/0.npy"] = npy(np.array([Witness()]))
    with pytest.raises(mp.InputError, match="does not hold plain values"):
        mp.load(rewrite(path, members))
    assert not path.with_name("ran").exists()


@pytest.mark.parametrize("name", ["witness", "witness:Part", "witness.Part"])
def test_a_name_in_the_file_is_never_imported(members, path, monkeypatch, name):
    path.with_name("witness.py").write_text("class Part: pass")
    monkeypatch.syspath_prepend(path.parent)
    for old in (b'"diagonal"', b'"projection",', b'"metricprop"'):
        new = json.dumps(name).encode() + old[old.rindex(b'"') + 1 :]
        changed = {**members, "model.json": members["model.json"].replace(old, new)}
        try:
            mp.load(rewrite(path, changed))
        except mp.MetricPropError:
            continue
        assert old == b'"metricprop"'  # A package's name only appears in messages.
    assert "witness" not in sys.modules


def test_fuzzing_the_bytes_gives_the_same_model_or_our_error(members, path):
    rng, whole, expected = random.Random(0), path.read_bytes(), mp.load(path).predict_proba(NEW)
    refused = 0
    for _ in range(150):
        content = bytearray(whole)
        content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        path.write_bytes(content)
        try:
            np.testing.assert_array_equal(mp.load(path).predict_proba(NEW), expected)
        except mp.MetricPropError:
            refused += 1
    assert refused > 75


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
@pytest.mark.parametrize("name", ["default", "ismets", "fsm"])
def test_fuzzing_the_content_gives_a_working_model_or_our_error(name, path):
    rng, rows = random.Random(0), pd.read_csv(FIXTURES / "0.1.0" / "rows.csv")
    with zipfile.ZipFile(FIXTURES / "0.1.0" / f"{name}.model") as archive:
        whole = {member: archive.read(member) for member in archive.namelist()}
    oddities = [None, -1, 0, 10**12, 0.5, "", "x", [], {}, True, "arrays/0.npy", "array", "field"]
    changes = [np.ravel, np.transpose, lambda a: a[:-1], lambda a: a[..., :0], lambda a: a[None]]
    changes += [lambda a, c=c: a * c for c in (0, -1, 10**6, np.nan, 0.5)]
    changes += [lambda a, t=t: a.astype(t) for t in (np.int8, np.float32, str)]

    def slots(node):
        for key, child in enumerate(node) if isinstance(node, list) else node.items():
            yield node, key
            if isinstance(child, list | dict):
                yield from slots(child)

    outcomes = set()
    for _ in range(80):
        members, manifest = dict(whole), json.loads(whole["model.json"])
        if rng.random() < 0.5:
            node, key = rng.choice(list(slots(manifest)))
            node[key] = rng.choice(oddities)
            members["model.json"] = json.dumps(manifest)
        else:
            member = rng.choice(sorted(whole)[:-1])
            members[member] = npy(rng.choice(changes)(np.load(io.BytesIO(whole[member]))))
        try:
            model = mp.load(rewrite(path, members))
            assert len(model.predict(rows)) == len(model.kneighbors(rows)[1]) == len(rows)
            outcomes.add("works")
        except mp.MetricPropError:
            outcomes.add("refused")
    assert outcomes == {"works", "refused"}


def test_weights_of_the_wrong_shape_never_reach_a_kernel(path):
    model = mp.recipe("euclidean").fit(X, Y)
    model._result = replace(
        model._result, metrics=DiagonalField(points=model.field_.points, weights=np.ones((30, 1)))
    )
    with pytest.raises(mp.InputError, match="inconsistent weights"):
        reloaded(model, path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_process_killed_while_saving_leaves_the_old_model(members, path):
    before, model = path.read_bytes(), mp.recipe("euclidean").fit(X, Y)
    if not (child := os.fork()):
        try:
            np.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
            model.save(path)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert path.read_bytes() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_a_clear_error(members, path):
    path.with_name("full").symlink_to("/dev/full")
    with pytest.raises(mp.MetricPropError, match="the disk is full"):
        mp.load(path).save(path.with_name("full"))
