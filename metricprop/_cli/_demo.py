"""The `demo` command."""

from typing import Annotated

import typer

from metricprop._cli._console import progress, show
from metricprop._cli._flags import Method, Quiet
from metricprop._cli._report import method_lines


def demo(
    method: Method,
    labeled: Annotated[
        float, typer.Option(min=0.02, max=0.9, help="The share of rows that keep their label.")
    ] = 0.2,
    quiet: Quiet = False,
) -> None:
    """Hide most labels of 1,797 handwritten digits, and find them again."""
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from metricprop._cli._held_out import euclidean, hold_out

    model = method.model()
    X, y = load_digits(return_X_y=True)
    kept, hidden = train_test_split(
        np.arange(len(y)), train_size=labeled, stratify=y, random_state=method.seed
    )
    with progress("Fitting", quiet=quiet):
        ours, baseline = (
            hold_out(each, X, y, [hidden]).figures() for each in (model, euclidean(model))
        )
    show(
        "Handwritten digits (UCI, by E. Alpaydin and C. Kaynak; comes with scikit-learn)",
        f"{len(y):,} images of 8 x 8 pixels: {len(kept):,} labels kept, {len(hidden):,} hidden",
        "",
        *method_lines({"recipe": method.recipe, "model": ours, "euclidean": baseline}),
        "",
        f"Solution: {model.certificate_}",
    )
