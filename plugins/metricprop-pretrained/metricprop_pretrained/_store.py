"""Finds a model at a fixed revision, and keeps its embeddings on disk."""

import hashlib
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from metricprop import DataWarning, InputError


def pinned(model: str, revision: str | None) -> tuple[str, str]:
    """Return a folder's absolute path and a hash of its files, or a name and its commit."""
    if (folder := Path(model).expanduser()).is_dir():
        files = sorted(p for p in folder.rglob("*") if p.is_file() and ".git" not in p.parts)
        digests = "".join(_digest(path, path.stat().st_mtime_ns) for path in files)
        if revision not in (None, found := hashlib.sha256(digests.encode()).hexdigest()[:40]):
            raise InputError(f"The files in {folder} are not those of the revision {revision}.")
        return str(folder.resolve()), found
    from huggingface_hub import hf_hub_download

    with available(model, revision):
        return model, Path(hf_hub_download(model, "config.json", revision=revision)).parent.name


@cache
def _digest(path: Path, modified: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def available(model: str, revision: str | None) -> Iterator[None]:
    """Name the model in any failure to get it."""
    try:
        yield
    except Exception as error:  # the hub's client and the loaders raise many unrelated types
        raise InputError(
            f"Cannot get the model {model!r} at the revision {revision or 'main'}. It must be a "
            "folder, or a name on Hugging Face that is cached or can be reached, with weights as "
            f"safetensors and no code of its own. {type(error).__name__}: {error}"
        ) from error


@contextmanager
def embeddings(folder: Path | None) -> Iterator[sqlite3.Connection]:
    """Open the table `vectors(key, vector)`, in memory if there is no folder or it fails."""
    try:
        if folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        store = _connect(folder / "embeddings.sqlite" if folder else ":memory:")
    except (OSError, sqlite3.Error) as error:
        warnings.warn(f"The cache in {folder} cannot be used: {error}", DataWarning, stacklevel=1)
        store = _connect(":memory:")
    with closing(store):
        yield store


def _connect(place: Path | str) -> sqlite3.Connection:
    store = sqlite3.connect(place, timeout=60)
    store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return store
