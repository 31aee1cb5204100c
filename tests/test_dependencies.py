"""Nothing is used that the next scikit-learn may drop, or loaded that a fit does not need."""

import ast
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from tables import two_classes

import metricprop as mp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The label -1 was read")

X, Y, TRUTH = two_classes()


def test_only_public_and_current_scikit_learn_is_used():
    for path in Path(mp.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
                assert not [name for name in names if "sklearn" in name and "._" in name], path
    with warnings.catch_warnings():
        warnings.simplefilter("error", FutureWarning)
        warnings.filterwarnings("error", category=DeprecationWarning, module="metricprop")
        assert mp.MetricPropagation().fit(X, Y).score(X, Y) > 0.9


def test_a_fit_on_a_frame_loads_no_reader():
    code = (
        "import sys, pandas, metricprop\n"
        "metricprop.MetricPropagation().fit(pandas.DataFrame({'x': [0, 1, 8, 9]}), [0, 0, 1, 1])\n"
        "assert not {'openpyxl', 'lxml', 'metricprop.labelling'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
