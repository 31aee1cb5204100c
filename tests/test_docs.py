"""The Python of every page runs as it stands, and so does the gallery."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

ROOT = Path(__file__).parents[1]
BLOCKS = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if BLOCKS.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_page_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCKS.findall(page.read_text(encoding="utf-8"))), encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")


def ink(image, size=16):
    """Return the mean colours of squares too large for a version's fonts and margins to matter."""
    down, across = image.shape[0] // size, image.shape[1] // size
    squares = image[: down * size, : across * size, :3].reshape(down, size, across, size, 3)
    return squares.mean(axis=(1, 3)).ravel()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_the_example_draws_the_gallery_s_picture(script):
    runpy.run_path(str(script), run_name="__main__")
    picture, gallery = f"{script.stem}.png", (ROOT / "docs" / "gallery.md").read_text("utf-8")
    drawn, shown = imread(picture), imread(ROOT / "docs" / "img" / picture)
    assert drawn.shape == shown.shape
    assert np.corrcoef(ink(drawn), ink(shown))[0, 1] > 0.97, f"Run {script.name} in docs/img."
    assert f"(img/{picture})" in gallery
    assert f'--8<-- "examples/{script.name}"' in gallery
