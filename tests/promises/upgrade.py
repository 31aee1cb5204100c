"""Takes the steps of CHANGELOG.md in the last release's files, in the folder that RELEASED names.

Each example or plugin test that was broken on purpose is listed here, under the words of its step.
"""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]
QP, TV = (f"plugins/metricprop-{name}/tests/test_{name}.py" for name in ("qpsolvers", "tv"))
STEPS = {
    "pass pairs, triplets, weights or an affinity that a part would ignore": [
        ("docs/plugins/index.md", ", pairs=[(0, 1, +1)])  # warns about the pairs", ")"),
    ],
    "set `loss__lam` or the like on the default, to get margins on the labels": [
        (QP, 'mp.recipe("default", ', 'mp.recipe("default", loss="self-training", '),
        (TV, 'mp.recipe("default", ', 'mp.recipe("default", loss="self-training", '),
    ],
    "match the text of a refusal": [(TV, "quadratic scheme.*", "QuadraticRegularizer.*")],
}
UPGRADED = {
    "metricprop-torch": "Upgrade metricprop-torch with metricprop",
    "metricprop-baselines": "Install or upgrade the plugin metricprop-baselines",
}

changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
for step, edits in STEPS.items():
    assert step in changelog, step
    for name, old, new in edits:
        text = (path := Path(os.environ["RELEASED"], name)).read_text("utf-8")
        assert old in text, (name, old)
        path.write_text(text.replace(old, new), "utf-8")

for name, step in UPGRADED.items():
    assert step in changelog, step
    shutil.rmtree(folder := Path(os.environ["RELEASED"], "plugins", name))
    shutil.copytree(ROOT / "plugins" / name, folder, ignore=shutil.ignore_patterns(".*"))
