import importlib
import sys
from textwrap import dedent

import pytest

from metricprop._cli import main
from metricprop._plugins import registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that installs a package as pip would: a module and its metadata."""
    site, modules = tmp_path / "site", []
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.delenv("METRICPROP_DISABLE", raising=False)

    def install(package, source=None, *, entry_points=None):
        module = package.replace("-", "_")
        modules.append(module)
        if source is not None:
            (site / f"{module}.py").write_text(dedent(source))
        info = site / f"{module}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(entry_points or f"[metricprop]\nparts = {module}\n")
        importlib.invalidate_caches()
        registry.plugins.cache_clear()

    yield install
    registry.plugins.cache_clear()
    for name in [name for name in sys.modules if name.partition(".")[0] in modules]:
        del sys.modules[name]


@pytest.fixture
def command(capsys):
    """Return a function that runs `metricprop plugins ...`, and gives its status and text."""

    def command(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["plugins", *map(str, arguments)])
        return ending.value.code or 0, "".join(capsys.readouterr())

    return command
