"""The `demo` command."""

from dataclasses import replace
from typing import Any

from metricprop._cli._console import progress, show
from metricprop._cli._flags import METHOD, QUIET, flag, takes

_LABELED = flag(
    "--labeled", float, "The share of rows that keep their label.", 0.2, min=0.02, max=0.9
)


@takes(*METHOD, _LABELED, QUIET)
def demo(labeled: float, quiet: bool, **method: Any) -> None:
    """Hide most labels of 1,797 handwritten digits, and find them again."""
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from metricprop import labelling

    model = labelling.make_model(**method)
    X, y = load_digits(return_X_y=True)
    kept, hidden = train_test_split(
        np.arange(len(y)), train_size=labeled, stratify=y, random_state=method["seed"]
    )
    with progress("Fitting", quiet=quiet):
        found = replace(labelling.evaluate(model, X, y, folds=[hidden]), recipe=method["recipe"])
    show(
        "Handwritten digits (UCI, by E. Alpaydin and C. Kaynak; comes with scikit-learn)",
        f"{len(y):,} images of 8 x 8 pixels: {len(kept):,} labels kept, {len(hidden):,} hidden",
        "",
        *str(found).splitlines()[:3],
        "",
        f"Parts: {found.parts}.",
        *(
            f"Solution: {certificate}"
            for certificate in found.certificates
            if certificate.residuals
        ),
    )
