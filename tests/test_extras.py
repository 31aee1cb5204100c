"""Without the extras, the main job is done, and the rest names what to install."""

import subprocess
import sys
from pathlib import Path

HIDING = """
import runpy, sys
sys.modules.update(dict.fromkeys(["dask", "distributed", "hypothesis", "matplotlib", "pytest"]))
runpy.run_path(sys.argv[1])
"""


def test_only_what_needs_an_extra_asks_for_it():
    script = Path(__file__).with_name("without_extras.py")
    run = subprocess.run([sys.executable, "-c", HIDING, script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
