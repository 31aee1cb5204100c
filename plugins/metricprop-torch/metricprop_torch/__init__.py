"""PyTorch as the metricprop back end `torch`."""

from metricprop.hookspecs import Entry, hookimpl

METRICPROP_API = 4


@hookimpl
def metricprop_parts() -> list[Entry]:
    return [Entry(kind="backend", name="torch", target=f"{__name__}._backend:TorchBackend")]
