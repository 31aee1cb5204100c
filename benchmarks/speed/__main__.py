"""Speed and memory, each beside its peer in the same run. Use an otherwise idle machine.

    python benchmarks/speed DATA_FOLDER [--parts nca,predict] [--output results/speed]

The folder holds the UCI sets, as for `metricprop reproduce`; the parts `wide`, `sparse` and
`sample` also read the Parquet files of a folder `wide` beside it. Each part prints a table
and writes it to the output folder. Memory figures need Linux.
"""

import argparse
import warnings
from pathlib import Path

import certified
import folders
import generic
import kernels
import large
import refit
import reviewing
import scaling
import service
import shapes
import startup
import variants
from common import Bench
from metricprop_baselines.experiments import datasets, reports
from metricprop_baselines.experiments.reproduce import choose

PARTS = {
    "generic": generic.against_generic_solvers,
    "forest": scaling.against_a_forest,
    "catboost": scaling.against_catboost,
    "gradient": shapes.against_cvxpy,
    "shapes": shapes.on_letter,
    "expressions": shapes.expressions,
    "matrices": shapes.whole_matrices,
    "scatter": shapes.scatter_on_letter,
    "nca": scaling.against_nca,
    "no-ridge": certified.large_sets_without_a_ridge,
    "variants": variants.at_2500_rows,
    "large-variants": variants.at_20000_rows,
    "scan": kernels.scan,
    "predict": kernels.predict,
    "query": service.one_query,
    "index": service.approximate_index,
    "categories": scaling.categories,
    "warm-start": refit.warm_start,
    "review": reviewing.against_a_fit,
    "million": large.against_a_forest,
    "wide": large.against_a_search,
    "anchored": large.anchored,
    "sparse": large.word_counts,
    "sample": large.against_the_whole,
    "folders": folders.ten_times_the_files,
    "threads": large.threads,
    "regression": scaling.regression,
    "rows": large.rows,
    "columns": scaling.columns,
    "equal-rows": scaling.equal_rows,
    "ismets-sweep": kernels.ismets_sweep,
    "startup": startup.imports_and_compilation,
    "hard-cases": certified.hard_cases,
    "other-methods": certified.other_methods,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    listed = {"type": lambda text: text.split(","), "action": "extend", "default": []}
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", **listed, help=f"of {', '.join(PARTS)}")
    parser.add_argument("--sets", **listed, help="for the parts that go through many sets")
    parser.add_argument("--output", type=Path, default=Path("results/speed"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        datasets.sources(options.folder),
        options.sets,
        options.output,
        options.folder.parent / "wide",
    )
    warnings.simplefilter("ignore")  # the tables say what was not certified
    for name in choose(options.parts, list(PARTS), "part"):
        print(f"\n## {name}\n", flush=True)
        table = []
        for row in PARTS[name](bench):
            table.append([str(cell) for cell in row])
            print(" | ".join(table[-1]), flush=True)
            reports.write(options.output / f"{name}.md", reports.markdown(table[0], table[1:]))


if __name__ == "__main__":
    main()
