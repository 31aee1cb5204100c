"""The Python of every page runs as it stands."""

import re
import runpy
from pathlib import Path

import pytest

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


def test_the_readme_s_picture_can_be_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["local_metrics.py", str(tmp_path / "metrics.png")])
    runpy.run_path(str(ROOT / "examples" / "local_metrics.py"), run_name="__main__")
    assert (tmp_path / "metrics.png").read_bytes().startswith(b"\x89PNG")
