"""Takes the steps of CHANGELOG.md in the last release's files, in the folder that RELEASED names.

Each example or plugin test that was broken on purpose is listed here, under the words of its step.
"""

import os
from pathlib import Path

QP, TORCH, TV = (f"plugins/metricprop-{n}/tests/test_{n}.py" for n in ("qpsolvers", "torch", "tv"))
STEPS = {
    "pass pairs, triplets, weights or an affinity that a part would ignore": [
        ("docs/plugins/index.md", ", pairs=[(0, 1, +1)])  # warns about the pairs", ")"),
    ],
    "read `certificate_.is_proof` or `solver_` of the default": [
        (TORCH, "ours.certificate_.is_proof", "ours.certificate_.ok"),
    ],
    "set `loss__lam` or the like on the default, to get margins on the labels": [
        (QP, 'mp.recipe("default", ', 'mp.recipe("default", loss="self-training", '),
        (TV, 'mp.recipe("default", ', 'mp.recipe("default", loss="self-training", '),
    ],
}

changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")
for step, edits in STEPS.items():
    assert step in changelog, step
    for name, old, new in edits:
        text = (path := Path(os.environ["RELEASED"], name)).read_text("utf-8")
        assert old in text, (name, old)
        path.write_text(text.replace(old, new), "utf-8")
