"""Millions of lines of tidy text, read and written by DuckDB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sessvar_cli.arrays import Array

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

JOINT = "\x1f"  # between the cells of a group of columns


class Coded(NamedTuple):
    """Some columns of a table."""

    values: list[tuple[str, ...]]  # each combination of cells that occurs
    codes: Array  # (N,): the combination of each row


class Dialect(NamedTuple):
    delimiter: str
    skip: int  # lines
    width: int


def read(
    path: Path, dialect: Dialect, groups: Sequence[Sequence[int]], score: int | None
) -> tuple[list[Coded], Array] | None:
    """Groups of text columns, and a column of numbers. None unless each line has just these, with one delimiter.

    One pass finds the distinct values and a second numbers the rows, so that the text is never all in memory.
    """
    import duckdb

    spaced = dialect.delimiter == " "
    source = (
        "read_csv($path, delim = $delim, quote = $quote, escape = $quote, skip = $skip, columns = $columns, "
        "force_not_null = $filled, header = false, auto_detect = false, hive_partitioning = false)"
    )
    columns = {f"c{at}": "DOUBLE" if at == score else "VARCHAR" for at in range(dialect.width)}
    options = {
        "path": str(path),
        "delim": dialect.delimiter,
        "quote": "" if spaced else '"',
        "skip": dialect.skip,
        "columns": columns,
        "filled": [name for name, kind in columns.items() if kind == "VARCHAR" or spaced],
    }
    joined = {f"g{i}": f" || '{JOINT}' || ".join(f"c{at}" for at in group) for i, group in enumerate(groups) if group}
    distinct = [f"list(DISTINCT {cells}) AS {name}" for name, cells in joined.items()]
    numbered = [f"enum_code(({cells})::{name})::INTEGER AS {name}" for name, cells in joined.items()]
    numbered += [] if score is None else [f"coalesce(c{score}, 'nan') AS score"]
    values = {}
    with _connection() as database:
        try:
            database.execute(f"CREATE TABLE seen AS SELECT {', '.join(distinct)} FROM {source}", options)
            for name in joined:
                database.execute(f"CREATE TYPE {name} AS ENUM (SELECT unnest({name}) AS cells FROM seen ORDER BY 1)")
                texts = database.execute(f"SELECT unnest(enum_range(NULL::{name}))").fetchnumpy().popitem()[1]
                values[name] = [tuple(text.split(JOINT)) for text in texts]
            rows = database.execute(f"SELECT {', '.join(numbered)} FROM {source}", options).fetchnumpy()
        except duckdb.Error:
            return None
    scores = np.asarray(rows.get("score", ()))
    nothing = Coded([()], np.zeros(len(next(iter(rows.values()))), np.int32))
    coded = [Coded(values[f"g{i}"], np.asarray(rows[f"g{i}"])) if group else nothing for i, group in enumerate(groups)]
    whole = all(len(cells) == len(group) for group, one in zip(groups, coded, strict=True) for cells in one.values)
    return (coded, scores) if whole and not np.isinf(scores).any() else None


@contextmanager
def _connection() -> Iterator["DuckDBPyConnection"]:
    """In memory: it fetches no extension, leaves no file and prints nothing."""
    import duckdb

    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    with duckdb.connect(config=dict(settings)) as database:
        database.execute("SET enable_progress_bar = false")
        yield database
