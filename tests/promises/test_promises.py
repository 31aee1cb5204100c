"""What was written against a release keeps working. Saved models are in tests/io."""

import runpy
from pathlib import Path

import pytest
from promises.surface import breaks, recorded, surface


def test_nothing_public_is_removed_or_changed():
    assert not breaks(recorded(), surface())


def test_nothing_becomes_public_by_accident():
    assert not surface() - recorded(), "Make these private, or run tests/promises/surface.py."


def test_the_comparison_tells_breaks_from_growth():
    old = {"f", "f takes a at 0", "f requires a"}
    assert not breaks(old, {"f", "f takes a at 0", "f takes b at 1", "g", "g requires c"})
    assert breaks(old, {"f", "f takes a at 1", "f requires a"}) == {"f takes a at 0"}
    assert breaks(old, old | {"f takes b at 1", "f requires b"}) == {"f requires b"}


@pytest.mark.parametrize(
    "script", sorted(Path(__file__).with_name("frozen").glob("*.py")), ids=lambda path: path.name
)
def test_a_frozen_program_still_runs(script):
    runpy.run_path(str(script), run_name="__main__")
