"""The kinds of column `sentence-transformer` and `image-transformer`."""

from metricprop.hookspecs import Entry, hookimpl

METRICPROP_API = 4

_KINDS = {"sentence-transformer": "SentenceKind", "image-transformer": "ImageKind"}


@hookimpl
def metricprop_parts() -> list[Entry]:
    return [
        Entry(kind="column", name=name, target=f"{__name__}._kinds:{target}")
        for name, target in _KINDS.items()
    ]
