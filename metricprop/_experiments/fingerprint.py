"""A hash of the code that made a result, so that a stale one is noticed."""

import ast
import hashlib
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

_LIBRARIES = ("numpy", "scipy", "scikit-learn")
_NEVER_IN_A_FIT = {"_cli", "_experiments", "_io", "_model_file", "plot", "testing"}


@cache
def of_sources(*sources: str) -> str:
    """Hash Python sources, but for their comments, docstrings and layout, and library versions."""
    digest = hashlib.sha256(" ".join(map(version, _LIBRARIES)).encode())
    for source in sources:
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""
        digest.update(ast.dump(tree).encode())
    return digest.hexdigest()[:16]


@cache
def of_modules(*names: str) -> str:
    """Fingerprint modules, and the parts of packages that a fit can run. Absent ones are empty."""
    files = []
    for spec in map(find_spec, names):
        if spec is None or spec.origin is None:
            continue
        origin = Path(spec.origin)
        if spec.submodule_search_locations is None:
            files.append(origin)
        else:
            files += [
                path
                for path in sorted(origin.parent.rglob("*.py"))
                if Path(path.relative_to(origin.parent).parts[0]).stem not in _NEVER_IN_A_FIT
            ]
    return of_sources(*(path.read_text(encoding="utf-8") for path in files))
