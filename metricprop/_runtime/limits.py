"""The sizes past which a file or a fit is refused before it can use up the machine."""

from contextlib import suppress
from pathlib import Path

from metricprop._runtime.errors import InputError

FILE_BYTES = 2**30
"""A table file, and what a compressed one unpacks to."""
COLUMNS = 100_000
CELLS = 100_000_000
LINE_CHARACTERS = 2**22
SHEET_ROWS, SHEET_COLUMNS, SHEET_CHARACTERS = 1_048_576, 16_384, 32_767
MODEL_BYTES = 4 * 2**30
"""A model file's arrays, unpacked."""
MANIFEST_BYTES = 32 * 2**20
"""A model file's JSON, unpacked."""
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
IN_PARTS = (
    "Fit on the labelled rows and a sample of the others, and predict the rest. "
    "`metricprop label` does that with a folder of Parquet files."
)


class LimitError(InputError):
    """Input past one of the limits."""


def check_bytes(what: str, size: int, limit: int, remedy: str) -> None:
    """Refuse something larger than its limit."""
    if size > limit:
        raise LimitError(f"{what} is larger than the limit of {limit / 2**20:,.0f} MiB. {remedy}")


def check_memory(what: str, numbers: int, remedy: str) -> None:
    """Refuse work that must hold more float64 numbers at once than this machine can."""
    needed, memory = 8 * numbers, _memory()
    if needed > memory:
        raise LimitError(
            f"{what} would need at least {needed / 1e9:,.1f} GB of memory, and the limit here is "
            f"{memory / 1e9:,.1f} GB. {remedy}"
        )


def _memory() -> int:
    """Return the machine's bytes, or fewer if a control group limits this process."""
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            # A group is held by its parents' limits too, and a container sees its own at the top.
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # no limit is written "max"
                    limits.append(int((_GROUPS / controllers / folder / file).read_text()))
    return min(limits)


def check_file(size: int, what: str = "The file") -> None:
    """Refuse a table file that is too large."""
    remedy = "Split it into a folder of Parquet files, or pass it to MetricPropagation yourself."
    check_bytes(what, size, FILE_BYTES, remedy)


def check_shape(rows: int, columns: int) -> None:
    """Refuse a table with too many columns or cells."""
    if columns > COLUMNS:
        raise LimitError(
            f"The table has {columns:,} columns, and the limit is {COLUMNS:,}. Keep the columns "
            "that matter, or reduce them first, for example by PCA."
        )
    if rows * columns > CELLS:
        raise LimitError(
            f"The table has more than the limit of {CELLS:,} cells ({rows:,} rows or more, of "
            f"{columns:,} columns). Split it, or keep the columns that matter."
        )
