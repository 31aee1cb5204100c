"""Total-variation propagation, as the metricprop scheme `tv`."""

from metricprop.hookspecs import Entry, hookimpl

METRICPROP_API = 2


@hookimpl
def metricprop_parts() -> list[Entry]:
    return [Entry(kind="scheme", name="tv", target=f"{__name__}._scheme:TotalVariation")]
