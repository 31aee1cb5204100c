"""A folder of labelled tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from metricprop import InputError, read_table
from metricprop.model_selection import Dataset

_INDEX = "index.csv"
_SUFFIXES = (".arff", ".csv", ".parquet")


@dataclass(frozen=True, kw_only=True)
class Source:
    """A file, its class column (by default the last) and the columns to leave out."""

    name: str
    path: Path
    target: str = ""
    drop: tuple[str, ...] = ()

    def load(self) -> Dataset:
        """Read the rows that have a class; the others could be neither taught nor scored."""
        table = read_table(self.path)
        columns = list(map(str, table.columns))
        target = self.target or columns[-1]
        for column in (target, *self.drop):
            if column not in columns:
                raise InputError(
                    f"{self.path} has no column {column!r}, which {_INDEX} names. "
                    f"It has {', '.join(columns[:30])}."
                )
        table = table[table[target].notna()].reset_index(drop=True)
        y, classes = pd.factorize(table[target])
        if not 2 <= len(classes) <= len(y) / 2:
            raise InputError(
                f"The column {target!r} of {self.path} has {len(classes)} distinct values in "
                f"{len(y)} rows, so it cannot be the class. Name the target in {_INDEX}."
            )
        return Dataset(name=self.name, X=table.drop(columns=[target, *self.drop]), y=y)


def sources(folder: Path) -> dict[str, Source]:
    """List a folder's ARFF, CSV and Parquet files by name, as its `index.csv` describes them."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name a folder of ARFF or CSV files.")
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in _SUFFIXES and path.name != _INDEX and path.name[0] != "."
    ]
    listed = _listed(folder, files) if (folder / _INDEX).is_file() else []
    unlisted = set(files) - {source.path for source in listed}
    found: dict[str, Source] = {}
    for source in listed + [Source(name=path.stem, path=path) for path in sorted(unlisted)]:
        if found.setdefault(source.name, source) is not source:
            raise InputError(
                f"{found[source.name].path} and {source.path} are both called {source.name!r}. "
                "Rename or remove one."
            )
    if not found:
        raise InputError(f"{folder} has no ARFF or CSV file. Name a folder of data sets.")
    return dict(sorted(found.items()))


def _listed(folder: Path, files: Sequence[Path]) -> list[Source]:
    """Return the index's entries whose files are present."""
    index = read_table(folder / _INDEX)
    if "name" not in index and "file" not in index:
        raise InputError(f"{folder / _INDEX} needs a column 'name' or 'file'. Add one.")
    listed = []
    for record in index.to_dict("records"):
        row = {key: str(value).strip() for key, value in record.items() if not pd.isna(value)}
        name = row.get("name") or Path(row.get("file", "")).stem
        paths = [folder / row["file"]] if row.get("file") else [p for p in files if p.stem == name]
        drop = tuple(filter(None, map(str.strip, row.get("drop", "").split(";"))))
        listed += [
            Source(name=name, path=path, target=row.get("target", ""), drop=drop)
            for path in paths
            if path.is_file()
        ]
    return listed
