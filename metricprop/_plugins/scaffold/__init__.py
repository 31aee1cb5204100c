"""Writes a new plugin package from the templates."""

import re
import shutil
from importlib.resources import files
from pathlib import Path
from string import Template

from metricprop._plugins import registry
from metricprop._plugins.host import PART_KINDS
from metricprop._runtime.errors import InputError, suggest
from metricprop._version import __version__
from metricprop.hookspecs import API_VERSION

_SLOTS = {"penalty": "loss__penalty", "scheme": "graph__scheme"}


def write(given: str, kind: str, directory: Path) -> Path:
    """Write the package `metricprop-NAME` into a new folder of `directory`, and return that."""
    if kind not in PART_KINDS:
        raise InputError(f"--kind cannot be {kind!r}. {suggest(kind, PART_KINDS)}")
    name = given.lower().replace("_", "-").removeprefix("metricprop-")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise InputError(
            f"{given!r} cannot name a package. Start with a letter, and use only a to z, digits "
            "and single hyphens, as in 'my-hinge'."
        )
    folder = directory / f"metricprop-{name}"
    if folder.exists() or folder.is_symlink():
        raise InputError(f"{folder} exists already. Use another name or --directory.")
    if name == "auto" or name in registry.available(kind):
        raise InputError(f"There is a {kind} {name!r} already. Use another name.")

    contents = _render(name, kind)
    folder.mkdir(parents=True)
    try:
        for path, text in contents.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder


def _render(name: str, kind: str) -> dict[str, str]:
    module = f"metricprop_{name.replace('-', '_')}"
    title = f"{name.removesuffix('-' + kind.replace('_', '-'))}-{kind}".title()
    setting = f'{_SLOTS.get(kind, kind)}="{name}"'
    words = {
        "name": name,
        "kind": kind,
        "module": module,
        "Class": re.sub("[-_]", "", title),
        "setting": f'columns={{"x0": "{name}"}}' if kind == "column" else setting,
        # A named loss brings plain parts, which leave the answers to this one.
        "base": "" if kind == "pilot" else 'loss="pair"',
        "api": API_VERSION,
        "release": __version__,
    }
    sources = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{module}/__init__.py": "hook.py",
        f"{module}/_{kind}.py": f"{kind}.py",
        f"tests/test_{module}.py": "tests.py",
    }
    templates = files(__name__) / "templates"
    return {
        path: Template((templates / f"{source}.tmpl").read_text("utf-8")).substitute(words)
        for path, source in sources.items()
    }
