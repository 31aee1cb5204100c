import pickle
import subprocess
import sys
from textwrap import dedent
from typing import Literal

import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris

import metricprop as mp
from metricprop._cli import main
from metricprop._plugins import registry
from metricprop.interfaces import Count, NonNegative, Penalty, Piece, PiecewisePenalty, Positive

X, Y = (array[::5] for array in load_iris(return_X_y=True))


def plugin(name, *, before="", hook="metricprop_parts()", more=""):
    return f'''
from metricprop.hookspecs import Entry, hookimpl
from metricprop.interfaces import Piece, PiecewisePenalty
{before}

class Steep(PiecewisePenalty):
    """Twice the hinge.

    More words.
    """

    def pieces(self):
        return [Piece(hi=2)]

@hookimpl
def {hook}:
    yield Entry(kind="penalty", name="{name}", target=__name__ + ":Steep")
    {more}
'''


class Steep(PiecewisePenalty):
    def pieces(self):
        return [Piece(hi=2)]


def fitted(penalty):
    return mp.recipe("default", loss="pair", loss__penalty=penalty).fit(X, Y)


BROKEN = {
    "import": (plugin("lost", before="import no_such_module"), "no_such_module"),
    "syntax": ("def (", "SyntaxError"),
    "exit": (plugin("lost", before="raise SystemExit('needs a licence')"), "needs a licence"),
    "misspelt-hook": (plugin("lost", hook="metricprop_prats()"), "metricprop_prats"),
    "hook-argument": (plugin("lost", hook="metricprop_parts(config)"), "config"),
    "unmarked-hook": (plugin("lost").replace("@hookimpl", ""), "offers nothing"),
    "newer-api": (plugin("lost", before="METRICPROP_API = 99"), "Upgrade metricprop"),
    "api-as-text": (plugin("lost", before="METRICPROP_API = '1'"), "whole number"),
    "fails-halfway": (plugin("lost", more="1 / 0"), "ZeroDivisionError"),
    "not-an-entry": (plugin("lost", more="yield 'hinge'"), "Entry objects"),
    "unknown-kind": (
        plugin("lost", more="yield Entry(kind='los', name='a', target=Steep)"),
        "Did you mean 'loss'",
    ),
    "reserved-name": (
        plugin("lost", more="yield Entry(kind='loss', name='auto', target=Steep)"),
        "stands for the default",
    ),
    "repeated-name": (
        plugin("lost", more="yield Entry(kind='penalty', name='lost', target=Steep)"),
        "2 times",
    ),
    "registers-itself": (
        plugin("lost", more="import metricprop; metricprop.register('penalty', 'lost', Steep)"),
        "while it is being loaded",
    ),
}


@pytest.mark.parametrize(("source", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_plugin_is_named_and_costs_only_itself(install, command, source, cause):
    install("a-sound", plugin("first"))
    install("b-broken", source)
    install("c-sound", plugin("last"))

    assert {"first", "hinge", "last"} <= set(mp.available("penalty"))
    assert "lost" not in mp.available("penalty")
    assert fitted("last").certificate_.ok
    with pytest.raises(mp.InputError, match=f"b-broken failed to load: .*{cause}"):
        mp.create("penalty", "lost")
    status, text = command()
    assert status == 0
    assert "b-broken 1.2" in text.partition("Broken:")[2]
    assert cause in text.partition("Broken:")[2]


def test_damaged_metadata_costs_only_its_package(install, command):
    install("a-foreign", entry_points="[console_scripts]\nno equals sign\n")
    install("b-damaged", entry_points="[metricprop]\nno equals sign\n")
    install("c-sound", plugin("last"))
    assert "last" in mp.available("penalty")
    _, text = command()
    assert "b-damaged 1.2: Its entry_points.txt is damaged" in text
    assert "a-foreign" not in text


def test_a_part_is_imported_on_first_use_and_fails_alone(install, command):
    install("lazy", plugin("fine", more="yield Entry(kind='loss', name='gone', target='gone:It')"))
    assert "gone" in mp.available("loss")
    assert fitted("fine").certificate_.ok
    with pytest.raises(mp.PluginError, match="loss 'gone' of lazy failed to load"):
        mp.create("loss", "gone")
    assert "loss 'gone' of lazy failed to load" in command()[1].partition("Broken:")[2]


def test_a_hook_of_a_later_release_may_be_optional(install):
    later = "@hookimpl(optionalhook=True)\ndef metricprop_later(): ..."
    install("ahead", plugin("ahead", before=later))
    assert "ahead" in mp.available("penalty")


def test_a_plugin_may_offer_a_recipe(install):
    entry = "Entry(kind='recipe', name='steeply', target=dict(loss='pair', loss__penalty='steep'))"
    install("cook", plugin("steep", more=f"yield {entry}"))
    assert type(mp.recipe("steeply").fit(X, Y).problem_.penalty).__module__ == "cook"


def test_neither_of_two_claims_wins(install, command, monkeypatch):
    install("left", plugin("twin"))
    install("right", plugin("twin"))
    with pytest.raises(mp.PluginError, match=r"left and right each claim.*DISABLE=right"):
        mp.create("penalty", "twin")
    assert fitted("hinge").certificate_.ok
    assert command()[1].count("left and right each claim the penalty 'twin'") == 1

    monkeypatch.setenv("METRICPROP_DISABLE", "right")
    registry.plugins.cache_clear()
    assert type(mp.create("penalty", "twin")).__module__ == "left"


def test_a_plugin_cannot_replace_a_built_in_part(install):
    install("usurper", plugin("squared"), entry_points="[metricprop]\nbuiltin = usurper\n")
    with pytest.raises(mp.PluginError, match=r"metricprop and usurper.*DISABLE=usurper"):
        mp.create("penalty", "squared")


@pytest.mark.parametrize("setting", ["my-plugin", "other, My_Plugin", "my.plugin", "parts", "*"])
def test_a_plugin_is_switched_off_before_it_is_imported(install, command, monkeypatch, setting):
    install("my-plugin", plugin("mine"))
    monkeypatch.setenv("METRICPROP_DISABLE", setting)
    with pytest.raises(mp.InputError, match="my-plugin is switched off"):
        mp.create("penalty", "mine")
    assert "my-plugin 1.2" in command()[1].partition("Switched off")[2]
    assert "my_plugin" not in sys.modules
    assert "hinge" in mp.available("penalty")


def test_the_list_gives_kind_package_version_and_summary(install, command):
    install("sound", plugin("steep"))
    rows = [line.split(maxsplit=4) for line in command()[1].splitlines()]
    assert ["penalty", "steep", "sound", "1.2", "Twice the hinge."] in rows
    ours = [row for row in rows if row[2:4] == ["metricprop", mp.__version__]]
    assert {("solver", "native"), ("recipe", "isd-l1")} <= {(row[0], row[1]) for row in ours}
    assert all(len(row) == 5 for row in ours)


def test_a_registered_class_survives_clone_and_pickle():
    mp.register("penalty", "steep", Steep)
    model = fitted("steep")
    assert clone(model).fit(X, Y).solution_.objective == model.solution_.objective
    frozen = pickle.dumps(model)
    registry.registered.clear()
    assert pickle.loads(frozen).fit(X, Y).solution_.objective == model.solution_.objective


def test_unpickling_leaves_the_program_s_own_registration():
    class Newer(Steep):
        pass

    mp.register("penalty", "steep", Steep)
    frozen = pickle.dumps(mp.create("loss", "pair", penalty="steep"))
    mp.register("penalty", "steep", Newer)
    pickle.loads(frozen)
    assert type(mp.create("penalty", "steep")) is Newer


@pytest.mark.slow
def test_workers_use_a_script_s_class_and_follow_its_replacement():
    script = """
        import metricprop as mp
        from joblib import Parallel, delayed
        from metricprop.interfaces import Piece, PiecewisePenalty
        from sklearn.base import clone
        from sklearn.datasets import load_iris

        def slope(model):
            X, y = load_iris(return_X_y=True)
            return clone(model).fit(X[::5], y[::5]).problem_.penalty.slopes()[1]

        for height in (2, 3):
            class Steep(PiecewisePenalty):
                hi: float = height

                def pieces(self):
                    return [Piece(hi=self.hi)]

            mp.register("penalty", "steep", Steep)
            model = mp.recipe("default", loss__penalty="steep")
            print(*Parallel(n_jobs=2)(delayed(slope)(model) for _ in range(4)))
    """
    done = subprocess.run([sys.executable, "-c", dedent(script)], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["2 2 2 2", "3 3 3 3"], done.stderr


@pytest.mark.parametrize(
    ("kind", "name", "target", "message"),
    [
        ("penalty", "hinge", Steep, "already has a penalty 'hinge'"),
        ("penality", "steep", Steep, "Did you mean 'penalty'"),
        ("penalty", "", Steep, "needs a name"),
        ("loss", "steep", Steep, "subclass of metricprop.interfaces.Loss"),
        ("penalty", "steep", Steep(), "must be a subclass"),
        ("penalty", "steep", Penalty, "must implement derivative, expression, value"),
        ("recipe", "steep", Steep, "mapping of parameters"),
    ],
)
def test_register_refuses_what_could_not_be_used(kind, name, target, message):
    with pytest.raises(mp.PluginError, match=message):
        mp.register(kind, name, target)
    assert not registry.registered


def test_a_parameter_without_a_default_is_explained():
    class Needy(Steep):
        width: float

    mp.register("penalty", "needy", Needy)
    with pytest.raises(mp.PluginError, match="a default for every parameter"):
        mp.create("penalty", "needy")


def test_a_broken_plugin_is_named_and_costs_nothing_else(tmp_path, monkeypatch, capfd):
    (about := tmp_path / "wobbly-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: wobbly\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[metricprop]\nwobbly = no_such_module_anywhere\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("METRICPROP_DISABLE")
    registry.plugins.cache_clear()
    try:
        assert mp.MetricPropagation().fit(X, Y).certificate_.ok
        with pytest.raises(SystemExit):
            main(["plugins"])
        assert "no_such_module_anywhere" in "".join(capfd.readouterr())
    finally:
        registry.plugins.cache_clear()


COMMANDS = """
from metricprop.hookspecs import hookimpl

@hookimpl
def metricprop_commands():
    def greet(name: str):
        print("Hello,", name)
    return {%r: greet}
"""


def test_a_plugin_adds_a_command_but_replaces_none(install, capsys):
    install("metricprop-greet", COMMANDS % "greet")
    install("metricprop-rival", COMMANDS % "label")
    with pytest.raises(SystemExit) as ending:
        main(["greet", "oak"])
    out, err = capsys.readouterr()
    assert (ending.value.code, out) == (0, "Hello, oak\n")
    assert "metricprop-rival failed to load: There is a command 'label' already" in err


def test_without_its_plugin_reproduce_names_it(install, monkeypatch, capsys):
    monkeypatch.setenv("METRICPROP_DISABLE", "*")
    registry.plugins.cache_clear()
    with pytest.raises(SystemExit):
        main(["reproduce", "isd", "data"])
    assert "Install metricprop-baselines" in capsys.readouterr().err


class Declared(Steep):
    count: Count | None = None
    positive: Positive | Literal["auto"] = "auto"
    amount: NonNegative = 0.0
    side: Literal["left", "right"] = "left"
    free: float = -1.0


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("count", [1, None], [0, 1.0, True, "1"]),
        ("positive", [1e-9, 2, "auto"], [0, None, float("inf"), "other"]),
        ("amount", [0, 0.5], [-1e-9, float("nan"), None]),
        ("side", ["right"], ["up", None]),
    ],
)
def test_a_parameter_is_held_to_its_annotation(name, good, bad):
    for value in good:
        Declared(**{name: value}).validate()
    for value in bad:
        with pytest.raises(mp.InputError, match=name):
            mp.recipe("isd-l1", loss__penalty=Declared(**{name: value})).fit(X, Y)
