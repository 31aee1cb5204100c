"""The content of a model file."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metricprop._encode import Encoder
from metricprop._engine import Assembly, FitResult
from metricprop._model_file import _upgrade
from metricprop._model_file._archive import Archive, write_archive
from metricprop._model_file._codec import MissingPartError, UnsavableError, decode, encode
from metricprop._model_file._validation import check_shapes, has_nan, require, try_out
from metricprop._plugins import registry
from metricprop._plugins.host import SLOTS
from metricprop._runtime.atomic import PathLike, atomic_write
from metricprop._runtime.errors import InputError, PluginError, warn, without_warnings
from metricprop._runtime.limits import LimitError
from metricprop._version import __version__
from metricprop.interfaces import Solution

FORMAT, VERSION = "metricprop-model", 4
_OPTIONAL = "seen", "sample", "removed", "n_added", "calibration"
_BAD_VALUE = ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError

Model = TypeVar("Model")


class SavedModel(NamedTuple):
    """What a file holds. `answers` are the task's own, such as the classes."""

    parameters: dict[str, Any]
    encoder: Encoder
    result: FitResult
    answers: dict[str, Any]
    row_index: "pd.Index[Any] | None"


class _NewerFormatError(InputError):
    """A file that a later release wrote in a format that this one does not know."""


def write(path: PathLike, model: SavedModel) -> None:
    """Write a model atomically."""
    arrays: dict[str, NDArray[Any]] = {}
    names: dict[int, str] = {}  # records share arrays, which are written once

    def store(array: NDArray[Any]) -> str:
        arrays[name := names.setdefault(id(array), f"arrays/{len(arrays)}.npy")] = array
        return name

    def each(**values: Any) -> dict[str, Any]:
        return {name: encode(value, store) for name, value in values.items()}

    result, parameters = model.result, model.parameters.items()
    method = vars(result.assembly).items()
    fitted = each(
        encoder=model.encoder, projection=result.projection, y=result.y,
        predictor=result.predictor, state=result.state, inputs=result.inputs,
        calibration=result.calibration,
    )  # fmt: skip
    if result.sample is not None:
        fitted |= each(seen=result.seen, sample=result.sample, n_added=result.n_added)
    if len(result.removed):
        fitted |= each(removed=result.removed)
    fitted["backend"] = _encode_setting("backend", result.backend, store)
    # The solver's variables belong to the problem, which is not saved.
    solution = Solution(**{f.name: getattr(result.solution, f.name) for f in fields(Solution)})
    state = each(field=result.field, solution=solution, certificate=result.certificate)
    if (index := model.row_index) is not None and not index.equals(pd.RangeIndex(len(index))):
        levels = map(index.get_level_values, range(index.nlevels))
        state |= each(index=[(level.name, level.to_numpy()) for level in levels])
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "parameters": {name: _encode_setting(name, value, store) for name, value in parameters},
        "method": {name: _encode_setting(name, value, store) for name, value in method},
        "state": {"fitted": {"type": "fitted", "value": fitted}, **state, **each(**model.answers)},
    }
    with atomic_write(path) as stream:
        write_archive(stream, manifest, arrays)


def can_hold(value: Any) -> bool:
    """Say whether a file can hold a value, such as the parts of a method."""
    try:
        encode(value, lambda array: "")
    except UnsavableError:
        return False
    return True


def read(path: PathLike, build: Callable[[SavedModel], Model]) -> Model:
    """Read a model, and prove that it can answer. An error in `build` also counts as damage."""
    try:
        stream = Path(path).open("rb")  # noqa: SIM115 (its errors are not those of its content)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    with stream:
        if stream.read(2) != b"PK":
            raise InputError(
                f"{path} is not a metricprop model. Make one with `metricprop fit` or model.save()."
            )
        try:
            model = build(saved := _read(stream))
        except (_NewerFormatError, LimitError, PluginError, MemoryError):
            raise
        except Exception as error:  # Damage can surface in any layer, as any error.
            raise _damaged(path, error) from error
    try:
        try_out(saved.encoder, saved.result)
    except _BAD_VALUE as error:
        # Any other error is this machine's, such as a back end that cannot start.
        raise _damaged(path, error) from error
    return model


def _damaged(path: PathLike, error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged or is not a metricprop model ({str(error)[:200]}). "
        "Copy it again, or fit and save the model again."
    )


def _encode_setting(name: str, value: Any, store: Callable[[NDArray[Any]], str]) -> Any:
    """Encode what a prediction can do without, or else a name that no part has."""
    try:
        return encode(value, store)
    except UnsavableError:
        is_part = name.rpartition("__")[2] in SLOTS
        return f"{type(value).__name__} (not saved with the model)" if is_part else None


def _decode_parameter(node: Any, fetch: Callable[[str], NDArray[Any]]) -> Any:
    try:
        return decode(node, fetch)
    except MissingPartError as error:
        warn(f"{error} Without it the model predicts, but cannot refit.")
        return f"{node['name']} (missing when the model was loaded)"


def _read(stream: IO[bytes]) -> SavedModel:
    archive = Archive(stream)
    manifest, fetch = archive.manifest, cache(archive.array)  # one array may be named many times
    require(manifest["format"] == FORMAT and manifest["version"] >= 1, "format")
    if manifest["version"] > VERSION:
        raise _NewerFormatError(
            f"The model is in format {manifest['version']}, from metricprop "
            f"{manifest.get('written_by')}, and this release reads up to format {VERSION}. "
            "Upgrade metricprop."
        )
    nodes = {**manifest["state"].pop("fitted")["value"], **manifest["state"]}
    backend = _decode_backend(nodes.pop("backend"), fetch)
    is_old = manifest["version"] < 4
    upgrade = partial(_upgrade.record, decode(nodes["y"], fetch)) if is_old else None
    values = {name: decode(node, fetch, upgrade) for name, node in nodes.items()}
    names = "y", "projection", "solution", "certificate", "predictor", "state"
    optional = {name: values.pop(name) for name in _OPTIONAL if name in values}
    parameters = {k: _decode_parameter(node, fetch) for k, node in manifest["parameters"].items()}
    if manifest["version"] < 4:
        parameters = _upgrade.parameters(parameters, values)
        assembly = _upgrade.assembly(parameters, values)
        values["encoder"] = _upgrade.encoder(values["encoder"])
        values["inputs"] = _upgrade.inputs(assembly, values["field"])
        values |= _upgrade.intervals(values)
    else:
        with without_warnings():  # the parameters have given them
            method = {k: _decode_parameter(node, fetch) for k, node in manifest["method"].items()}
        assembly = Assembly(**method)
    result = FitResult(
        backend=backend, metrics=values.pop("field"), assembly=assembly,
        inputs=values.pop("inputs"), **optional,
        **{name: values.pop(name) for name in names},
    )  # fmt: skip
    check_shapes(encoder := values.pop("encoder"), result)
    index = _decode_index(values.pop("index", None), len(result.y))
    require(not has_nan([result.state, values]), "numbers")  # a plugin's may hold infinity
    if manifest["version"] < 3:
        with np.errstate(divide="raise"):
            result = _upgrade.state(result)
    return SavedModel(parameters, encoder, result, values, index)


def _decode_backend(node: Any, fetch: Callable[[str], NDArray[Any]]) -> Any:
    """Return the fit's back end, of which format 1 has only the name, or else the CPU's."""
    name = node if isinstance(node, str) else node["name"]
    if name not in registry.available("backend"):
        warn(f"The back end {name!r} is missing, so 'cpu' is used.")
        return registry.create("backend", "cpu")
    try:
        backend = registry.create("backend", name) if node is name else decode(node, fetch)
        backend.validate()
    except InputError as error:  # such as a GPU that this machine lacks
        warn(f"The back end {name!r} cannot start, so 'cpu' is used. {error}")
        return registry.create("backend", "cpu")
    return backend


def _decode_index(levels: Any, count: int) -> "pd.Index[Any] | None":
    if levels is None:
        return None
    names, arrays = zip(*levels, strict=True)
    index = pd.MultiIndex.from_arrays(list(arrays), names=names)
    require(len(index) == count, "index")
    return index.get_level_values(0) if len(names) == 1 else index
