"""What an estimator does whatever its task: run the engine, and hold its result."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeVar

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from metricprop import _encode, _engine, _model_file
from metricprop._encode import Encoder
from metricprop._engine import Assembly, FitResult, asks_for_guess
from metricprop._methods.geometry.bases import TransformerBasis
from metricprop._model_file import SavedModel
from metricprop._plugins import registry
from metricprop._plugins.builtin import AUTO, FOR_NUMBERS, PLAIN
from metricprop._plugins.slots import Auto, HasSlots
from metricprop._runtime import progress
from metricprop._runtime.arrays import Floats
from metricprop._runtime.atomic import PathLike
from metricprop._runtime.checks import Flag, Whole, check_affinity, check_count, check_declared
from metricprop._runtime.errors import InputError, warn
from metricprop._runtime.threads import count_threads, library_threads
from metricprop.interfaces import (
    Backend,
    Basis,
    Data,
    Graph,
    Loss,
    MetricField,
    MetricPenalty,
    Part,
    Pilot,
    Predictor,
    Queries,
    Shape,
    SolveOptions,
    Solver,
)

Same = TypeVar("Same", bound="Estimator")

_SLOTS = "pilot", "basis", "graph", "loss", "shape", "solver", "predictor"
_RENUMBERED = (
    "Pairs and triplets name rows by position. scikit-learn's cross-validation fits clones on "
    "fewer rows without renumbering them, so that they name the wrong ones. Use "
    "metricprop.model_selection.MetricSearchCV."
)


@dataclass(kw_only=True, eq=False, repr=False)
class _Parameters(HasSlots):
    loss: Loss | str = "auto"
    graph: Graph | str = "auto"
    solver: Solver | str = "auto"
    predictor: Predictor | str = "auto"
    basis: Basis | Any = "auto"
    pilot: Pilot | str = "auto"
    shape: Shape | str = "diagonal"
    metric_penalty: MetricPenalty | str | None = None
    backend: Backend | str = "auto"
    preprocess: Literal["auto", "rank", "shared", "minmax"] | None = "auto"
    encode: Literal["auto", "plain"] = "auto"
    columns: Mapping[str, Any] | None = None
    unlabeled: Any = "auto"
    n_refinements: Whole = 0
    subsample: int | Literal["auto"] | None = "auto"
    warm_start: Flag = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False


class Estimator(_Parameters):
    """The parameters, which `MetricPropagation` documents, and a fit's result."""

    _result: FitResult
    _deferred = "pilot", "basis", "graph", "loss", "predictor"
    _origin: Literal["", "clone", "fold"] = ""  # until its first fit
    _index: "pd.Index[Any] | None" = None  # of the fitted rows, if they came in a frame
    _encoded: tuple[str, Encoder, Floats] | None = None  # the last table, by its hash

    @property
    def n_features_in_(self) -> int:
        return self._encoder.width

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if not self._encoder.named:
            raise AttributeError("The model was fitted without column names.")
        return np.array([column.name for column in self._encoder.columns], dtype=object)

    @property
    def field_(self) -> MetricField:
        return self._result.field

    @property
    def parts_(self) -> dict[str, Any]:
        return self._result.parts

    @property
    def scaling_(self) -> str | None:
        return self._encoder.scaling

    @property
    def columns_(self) -> pd.DataFrame:
        rows = [(c.name, c.kind, c.width, c.reason) for c in self._encoder.columns]
        table = pd.DataFrame(rows, columns=["column", "kind", "features", "reason"])
        return table.set_index("column")

    def features(self, X: Any) -> pd.DataFrame:
        """Return the rows as they are encoded and scaled. `metrics` is defined on these features.

        Examples:
            >>> X = pd.DataFrame({"soil": ["clay", "Clay", "sand", "sand"], "age": [1, 2, 8, None]})
            >>> mp.MetricPropagation().fit(X, [0, 0, 1, 1]).features(X).columns.tolist()
            ['soil = clay', 'soil = sand', 'age', 'age: missing']
        """
        encoder = fitted(self)[0]
        return pd.DataFrame(encoder.transform(X), self._index_of(X), encoder.names)

    def save(self, path: PathLike, *, index: bool = False) -> None:
        """Write the model as arrays and JSON, for `metricprop.load`.

        The file holds the fitted rows' values. It holds their index too only if `index` is true.
        """
        encoder, result = fitted(self)
        whole = _model_file.can_hold(result.assembly.parts)  # or, loaded, it cannot cross-validate
        result = self._with_calibration(result, make=not whole)
        parameters = self.get_params(deep=False)
        for slot in self._deferred:
            if isinstance(value := parameters[slot], Auto):
                parameters |= {f"{slot}__{name}": own for name, own in vars(value).items()}
        content = encoder, result, self._answers(), self._index if index else None
        _model_file.write(path, _without_removed(SavedModel(parameters, *content)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        # A fold's rows look like any others. The only sign of cross-validation is that it asks a
        # new clone for its tags, to learn how to cut X.
        if self._origin:
            self._origin = "fold"
        return tags

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone._origin = "clone"
        return clone

    def _assembly(self, *, labeled: bool = True) -> Assembly:
        """Resolve "auto": a named loss or graph gets plain parts, unless one asks for the pilot."""
        check_declared(self)
        if self.subsample not in ("auto", None):
            check_count(self, "subsample", minimum=2)
        foreign = not isinstance(self.basis, Part) and hasattr(self.basis, "transform")
        named = {"basis": TransformerBasis(transformer=self.basis)} if foreign else {}
        named |= {s: self._part(s) for s in _SLOTS if s not in named and getattr(self, s) != "auto"}
        names = AUTO | ({} if labeled else {"graph": PLAIN["graph"]})  # no guess can guide it
        if named.keys() & {"loss", "graph"} and not any(map(asks_for_guess, named.values())):
            names |= PLAIN
        if isinstance(self, RegressorMixin):
            names = {slot: FOR_NUMBERS.get(name, name) for slot, name in names.items()}
        parts: Any = {s: named.get(s) or self._part(s, names.get(s, "auto")) for s in _SLOTS}
        if self.metric_penalty is not None:
            parts["metric_penalty"] = self._part("metric_penalty")
        settings: Any = {"n_refinements": self.n_refinements, "subsample": self.subsample}
        return Assembly(**parts, **settings, named=(*named,))

    def _kinds(self) -> Mapping[Any, str]:
        if not isinstance(self.columns, Mapping | None):
            raise InputError(f"columns must be a dict of kinds by name, not {self.columns!r}.")
        return self.columns or {}

    def _read(
        self, table: Any, target: _encode.Target, affinity: Any, pairs: Any, triplets: Any
    ) -> tuple[Encoder, Data]:
        """Return all that a fit is given, but for the labels."""
        backend, settings = copy(self._part("backend")), encoding_of(self, table)
        digest = joblib.hash((table, settings)) if self.warm_start else ""
        if not (digest and (last := self._encoded) and digest == last[0]) or last[1].read_labels:
            with library_threads(self.n_jobs):
                self._encoded = digest, *_encode.fit_encoder(table, **settings, target=target)
        assert self._encoded is not None
        _, encoder, features = self._encoded
        count = len(features)
        pairs, pair_weight = _encode.check_pairs(pairs, count)
        triplets, triplet_weight = _encode.check_triplets(triplets, count)
        data = Data(
            X=features,
            y=np.full(count, -1),
            layout=encoder.layout,
            affinity=check_affinity(affinity, (count, count)),
            pairs=pairs,
            triplets=triplets,
            pair_weight=pair_weight,
            triplet_weight=triplet_weight,
            seed=_seed(self.random_state),
            backend=backend,
            groups=target.groups,
        )
        if data.supervised.any() and self._origin == "fold":
            raise InputError(f"{_RENUMBERED} To fit a copy on all rows, make it by copy.deepcopy.")
        if data.supervised.any() and self._origin:
            warn(f"This model is a clone. {_RENUMBERED}")
        self._origin = ""
        return encoder, data

    def _fit(self, X: Any, encoder: Encoder, data: Data, assembly: Assembly) -> FitResult:
        """Run the engine, and hold its result."""
        previous = getattr(self, "_result", None) if self.warm_start else None
        limited = replace(data, backend=self._limited(data.backend))
        with library_threads(self.n_jobs), listening(self):
            result = _engine.fit(limited, assembly, self._options(), previous)
        self._hold(encoder, replace(result, backend=data.backend, scores=None))
        self.problem_, self._index = result.problem, self._index_of(X)
        if self.verbose:
            _say(f"Parts: {in_words(result.parts)}")
        return result

    def _options(self) -> SolveOptions:
        return SolveOptions(n_jobs=count_threads(self.n_jobs), report=self._report)

    def _report(self, iteration: int, objective: float, residual: float) -> None:
        if self.verbose:
            _say(f"iteration {iteration:>6}  objective {objective:<12.8g}  residual {residual:.1e}")
        else:
            progress.update(f"iteration {iteration:,}, residual {residual:.0e}")

    def _index_of(self, X: Any) -> "pd.Index[Any] | None":
        """Return the index of some rows, or else of the fitted ones, if they came in a frame."""
        return self._index if X is None else X.index if isinstance(X, pd.DataFrame) else None

    def _hold(self, encoder: Encoder, result: FitResult) -> None:
        self._encoder, self._result = encoder, result
        self.solution_ = result.solution
        self.certificate_, self.solver_ = result.certificate, result.solution.solver

    def _answers(self) -> dict[str, Any]:
        """Return what the task adds to a model file."""
        return {}

    def _with_calibration(self, result: FitResult, *, make: bool = True) -> FitResult:
        """Return the result with its calibration, if that has been made or we may `make` it."""
        raise NotImplementedError

    def _restore(self, saved: SavedModel) -> Self:
        self._hold(saved.encoder, saved.result)
        self._index = saved.row_index
        return self.set_params(**saved.parameters)

    def _limited(self, backend: Backend) -> Backend:
        """Return a back end that keeps within the model's number of threads, and its own."""
        limits = [count_threads(jobs) for jobs in (self.n_jobs, backend.n_jobs) if jobs is not None]
        limited: Backend = copy(backend)
        limited.n_jobs = min(limits, default=None)
        return limited

    @contextmanager
    def _asking(self, X: Any, affinity: Any) -> Iterator[tuple[FitResult, Queries]]:
        """Yield the result, and new rows or else the fitted ones as queries, within `n_jobs`."""
        encoder, result = fitted(self)
        result = replace(result, backend=self._limited(result.backend))
        # Format 3 and earlier ones do not hold the inputs.
        if affinity is not None and (X is None or result.inputs.get("affinity", True) is None):
            reason = "is for new rows" if X is None else "needs a model that was fitted on one"
            raise InputError(f"An affinity {reason}. Leave it out.")
        with library_threads(self.n_jobs):
            if X is None:
                yield result, result.field.as_queries(result.backend)
            else:
                features = encoder.transform(X)
                edges = check_affinity(affinity, (len(features), len(result.source.points)))
                yield result, result.queries(features, edges)


def fitted(model: Estimator) -> tuple[Encoder, FitResult]:
    """Return a model's preprocessing and its fit, with any changes to its public attributes."""
    check_is_fitted(model)
    public = {name: getattr(model, f"{name}_") for name in ("solution", "certificate")}
    return model._encoder, replace(model._result, **public)  # noqa: SLF001 (the one way in)


def _without_removed(model: SavedModel) -> SavedModel:
    """Put copies of the first row in the places of the removed ones, so that positions hold."""
    parameters, encoder, result, answers, index = model
    if not len(removed := result.removed):
        return model
    if removed[0] < len(result.y) - result.n_added:
        raise InputError(
            f"Row {removed[0]} was removed, but the fit has learned from it, so a file would still "
            "hold its values. Fit again without it."
        )
    rows = np.arange(len(result.y))
    rows[removed] = 0
    if (reduction := encoder.reduction) and reduction.rows is not None:
        encoder = replace(encoder, reduction=replace(reduction, rows=reduction.rows[rows]))
    answers |= {k: answers[k][rows] for k in answers.keys() & {"label_distributions", "estimates"}}
    result = replace(result, metrics=result.field.take(rows))
    return SavedModel(parameters, encoder, result, answers, None if index is None else index[rows])


def encoding_of(model: Estimator, table: Any) -> dict[str, Any]:
    """Return a model's arguments for `fit_encoder`. The kind of the labels is no column's."""
    kinds, names = model._kinds().items(), getattr(table, "columns", ())  # noqa: SLF001
    own = {str(name): kind for name, kind in kinds if name != "y" or name in names}
    return {"scaling": model.preprocess, "plain": model.encode == "plain", "kinds": own}


def in_words(parts: Mapping[str, Any]) -> str:
    """List the parts that ran."""
    return ", ".join(registry.describe(part) for part in parts.values() if part is not None)


def calibrate(model: Estimator) -> None:
    """Have a fitted model keep its calibration, so that files and workers get it too."""
    model._result = model._with_calibration(fitted(model)[1])  # noqa: SLF001


def remember(model: Estimator, reading: dict[str, Any]) -> None:
    """Have a fitted model keep how its file was read."""
    model._encoder = replace(fitted(model)[0], reading=reading)  # noqa: SLF001


def portable(model: Same) -> Same:
    """Return a copy with only what new rows need, to send to other processes."""
    encoder, result = fitted(model)
    light = copy(model)
    for name in ("problem_", "label_distributions_", "_encoded", "_index"):
        light.__dict__.pop(name, None)
    inputs = {name: value for name, value in result.inputs.items() if name != "X"}
    result = replace(result.of_seen_rows(), problem=None, checkpoint=None, inputs=inputs)
    light._hold(encoder, result)  # noqa: SLF001
    return light


def listening(model: Estimator) -> AbstractContextManager[None]:
    """Show the work's progress, if the model is verbose."""
    return progress.listening(progress.lines(_say) if model.verbose else None)


def shares(scores: Floats) -> Floats:
    """Scale rows to sum to 1; a row of zeros is shared equally."""
    scores = scores + 1.0 * ~scores.any(axis=1, keepdims=True)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _seed(random_state: Any) -> int:
    try:
        generator = check_random_state(random_state)
    except ValueError as error:
        raise InputError(f"random_state must be None or a whole number from 0: {error}") from None
    return 0 if random_state is None else int(generator.randint(2**31 - 1))
