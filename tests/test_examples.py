"""What users call has an example in its docstring, and every example is right.

The manual has those of the parts that they subclass.
"""

import doctest
import inspect
from importlib import import_module

import numpy as np
import pytest

import metricprop as mp

MODULES = (
    "fields", "graphs", "hookspecs", "interfaces", "model_selection", "plot", "problems", "testing",
)  # fmt: skip
PUBLIC = {
    f"{module.__name__}.{name}": thing
    for module in (mp, *(import_module(f"metricprop.{name}") for name in MODULES))
    for name in module.__all__
    if (inspect.isclass(thing := getattr(module, name)) or inspect.isfunction(thing))
    and thing.__module__.startswith("metricprop")
    and ("Examples:" in thing.__doc__ or hasattr(thing, "get_params") or inspect.isfunction(thing))
    and ("Examples:" in thing.__doc__ or not inspect.isabstract(thing))
    and not name.startswith("metricprop_")  # the manual shows the hooks
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name):
    text = PUBLIC[name].__doc__
    example = doctest.DocTestParser().get_doctest(text, {"np": np, "mp": mp}, name, None, None)
    assert "Examples:" in text
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert outcome.attempted
    assert not outcome.failed
