"""Runs laws under hypothesis, and words a failure."""

import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings, strategies as st
from hypothesis.errors import HypothesisException
from scipy import sparse

from metricprop._plugins import registry
from metricprop._runtime.errors import InputError, suggest
from metricprop.interfaces import Data, Graph, Guess, Loss, MetricField, Part
from metricprop.testing._laws import LAWS
from metricprop.testing._trial import Law, NotApplicableError, Subject, Trial, ViolationError

_SHRINKING_STEPS = 150


class BrokenLawError(AssertionError):
    """A part broke a law. The message gives the law, the finding and the shrunk example.

    Attributes:
        law: The law's name.
        example: The values on which it broke, by name.
    """

    law: str
    example: dict[str, object]


@dataclass(frozen=True, kw_only=True)
class Report:
    """The laws that a `part` has `held`, those `skipped` as not applying, and any `waived`."""

    part: str
    held: tuple[str, ...]
    skipped: tuple[str, ...]
    waived: dict[str, str]

    def __str__(self) -> str:
        skipped = f" Skipped, since they did not apply: {', '.join(self.skipped)}."
        reasons = self.waived.items()
        waived = "".join(f" It waives {law}: {why.rstrip('.')}." for law, why in reasons)
        kept = f"The {self.part} keeps the laws {', '.join(self.held)}."
        return kept + skipped * any(self.skipped) + waived


def suite(
    *parts: Part | MetricField,
    loss: Loss | None = None,
    graph: Graph | None = None,
    max_examples: int = 25,
) -> Callable[..., None]:
    """Return a pytest test with a case for each law of each part: `test_laws = suite(Mine())`.

    The other parameters are those of `check`. A law that never applies is skipped.

    Examples:
        >>> test_laws = mp.testing.suite(mp.create("penalty", "hinge"))  # at the top of a test file
        >>> callable(test_laws)
        True
    """
    import pytest

    if not parts:
        raise InputError("suite needs at least one part, as in suite(MyPenalty()).")
    cases = [
        pytest.param(subject, law, id=f"{_shown(subject.part)}-{law.__name__}")
        for subject in (Subject(part, loss, graph) for part in parts)
        for law in _laws_of(subject.part)
    ]

    @pytest.mark.parametrize(("subject", "law"), cases)
    def test(subject: Subject, law: Law) -> None:
        __tracebackhide__ = True
        if reason := _waivers(subject.part).get(law.__name__):
            pytest.skip(f"waived: {reason}")
        if not try_law(subject, law, max_examples):
            pytest.skip("the law does not apply to this part")

    return test


def check(
    part: Part | MetricField,
    *,
    loss: Loss | None = None,
    graph: Graph | None = None,
    max_examples: int = 25,
) -> Report:
    """Try every law of a part's kind, and raise `BrokenLawError` for the first that breaks.

    It prints and returns which laws held, and which applied to no example.

    Parameters:
        part: A part of any kind, or the `field_` of a fitted model.
        loss: The loss to try it with. By default a solver meets every built-in one that it takes.
        graph: The same for the graph.
        max_examples: How many examples each law gets. They are seeded, so a run repeats.

    Examples:
        >>> report = mp.testing.check(mp.create("penalty", "hinge"), max_examples=2)
        The penalty 'hinge' keeps the laws ...
        >>> "convex" in report.held
        True
    """
    __tracebackhide__ = True
    subject = Subject(part, loss, graph)
    laws = [law for law in _laws_of(part) if law.__name__ not in _waivers(part)]
    held = {law.__name__: try_law(subject, law, max_examples) for law in laws}
    ran, skipped = (tuple(name for name in held if held[name] == kept) for kept in (True, False))
    report = Report(part=registry.describe(part), held=ran, skipped=skipped, waived=_waivers(part))
    print(report)
    return report


def verdicts(part: Part, *, max_examples: int) -> Iterator[tuple[str, bool | str | BrokenLawError]]:
    """Yield each law's name, with how it broke, why it is waived, or else whether it applied."""
    subject = Subject(part)
    for law in _laws_of(part):
        try:
            reason = _waivers(part).get(law.__name__)
            yield law.__name__, reason or try_law(subject, law, max_examples)
        except BrokenLawError as error:
            yield law.__name__, error


class _EnoughShrinking(BaseException):
    """Passes through hypothesis, which would shrink a slow solver's failure for minutes."""


def try_law(subject: Subject, law: Law, max_examples: int) -> bool:
    """Raise `BrokenLawError`, or return whether the law applied to any example."""
    __tracebackhide__ = True
    counts = Counter[str]()
    failures: list[tuple[Exception, dict[str, object]]] = []
    refusals: list[tuple[Exception, dict[str, object]]] = []

    @seed(zlib.crc32(f"{law.__name__} {_shown(subject.loss)} {_shown(subject.graph)}".encode()))
    @settings(
        max_examples=max_examples, database=None, deadline=None, verbosity=Verbosity.quiet,
        phases=[Phase.generate, Phase.shrink], suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )  # fmt: skip
    @given(st.data())
    def run(source: st.DataObject) -> None:
        counts["shrinking"] += bool(failures)
        if counts["shrinking"] > _SHRINKING_STEPS:
            raise _EnoughShrinking
        trial = Trial(subject, source)
        try:
            law(subject.part, trial)
        except NotApplicableError:
            counts["not applicable"] += 1
        except InputError as error:  # a part may refuse awkward data, but not all data
            refusals.append((error, trial.example))
        except HypothesisException:
            raise
        except Exception as error:
            failures.append((error, trial.example))
            raise
        else:
            counts["held"] += 1

    with warnings.catch_warnings(), suppress(_EnoughShrinking):
        warnings.simplefilter("ignore")
        try:
            run()
        except Exception:
            if not failures:
                raise
    if failures or (refusals and not counts["held"] + counts["not applicable"]):
        cause, example = failures[-1] if failures else refusals[0]
        shown = None if isinstance(cause, ViolationError) else cause
        raise _report(subject.part, law, cause, example) from shown
    must = law.__name__ == "convex" and isinstance(subject.part, Loss) and subject.part.convex
    if must and not counts["held"]:
        finding = "its convexity could not be tried. Pose a ConvexProblem, or set convex = False"
        raise _report(subject.part, law, ViolationError(finding), {})
    return counts["held"] > 0


def _laws_of(part: object) -> tuple[Law, ...]:
    if not isinstance(part, Part | MetricField) or registry.kind_of(part) not in LAWS:
        raise InputError(
            f"There are laws for an instance of a {', '.join(LAWS)}, and not for {part!r}. "
            "Pass MyPart() or metricprop.create(kind, name)."
        )
    laws = LAWS[registry.kind_of(part)]
    for name, reason in _waivers(part).items():
        if name not in (names := [law.__name__ for law in laws]):
            raise InputError(f"There is no law {name!r} to waive. {suggest(name, names)}")
        if not (isinstance(reason, str) and reason.strip()):
            raise InputError(f"A reason must be given for waiving the law {name!r}.")
    return laws


def _waivers(part: object) -> dict[str, str]:
    return dict(getattr(part, "waives", {}))


def _report(part: object, law: Law, cause: Exception, example: dict[str, object]) -> BrokenLawError:
    finding = f"{type(cause).__name__}: {cause}"
    if isinstance(cause, ViolationError):
        finding = str(cause)
    elif isinstance(cause, InputError):
        finding = f"no example was accepted: {cause}"
    lines = [
        f"The {registry.describe(part)} breaks the law {law.__name__!r}.",
        f"Law: {' '.join((law.__doc__ or '').split())}",
        f"Found: {finding}",
        "Shrunk example:",
        *(f"  {name} = {_shown(value)}" for name, value in {"part": part, **example}.items()),
    ]
    error = BrokenLawError("\n".join(lines))
    error.law, error.example = law.__name__, example
    return error


def _shown(value: Any) -> str:
    """Write a value as the code that makes it."""
    if isinstance(value, np.ndarray):
        return f"np.array({value.tolist()})"
    if sparse.issparse(value):
        return f"csr_array({value.toarray().tolist()})"
    if isinstance(value, MetricField):
        return type(value).__name__
    if isinstance(value, Data | Guess):
        held = {f.name: getattr(value, f.name) for f in fields(value)}
        arrays = (
            f"{name}={_shown(array)}"
            for name, array in held.items()
            if array is not None and name not in ("features", "seed", "backend", "model", "state")
        )
        return f"{type(value).__name__}({', '.join(arrays)})"
    return " ".join(repr(value).split())
