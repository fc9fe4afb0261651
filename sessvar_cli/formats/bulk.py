"""Millions of lines of tidy text, read and written by DuckDB."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

BATCH = 1_000_000  # lines that are written at a time
AHEAD = 8  # batches that may wait in temporary files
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
        "delim": dialect.delimiter,
        "quote": "" if spaced else '"',
        "skip": dialect.skip,
        "columns": columns,
        "filled": [name for name, kind in columns.items() if kind == "VARCHAR" or spaced],
    }
    joined = {f"g{i}": _joined(group) for i, group in enumerate(groups) if group}
    distinct = [f"list(DISTINCT {cells}) AS {name}" for name, cells in joined.items()]
    numbered = [f"enum_code({cells}::{name})::INTEGER AS {name}" for name, cells in joined.items()]
    numbered += [] if score is None else [f"coalesce(c{score}, 'nan') AS score"]
    values = {}
    with _connection() as (database, link):
        link.symlink_to(path.absolute())  # DuckDB would take some names for patterns, or for addresses
        options["path"] = str(link)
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


def write(path: Path, columns: Sequence[Coded | Array], delimiter: str, header: Sequence[str] = ()) -> None:
    """Columns of text or of numbers, in order. The text is written as it is, so it must be quoted already."""
    import duckdb

    texts = [_texts(column, delimiter) if isinstance(column, Coded) else None for column in columns]
    arrays = [column.codes if isinstance(column, Coded) else column for column in columns]
    options = f"FORMAT csv, HEADER false, DELIMITER '{delimiter}', QUOTE '', ESCAPE '', NULLSTR 'nan'"

    def formatted(start: int) -> Path:
        batch = {}
        for at, (text, array) in enumerate(zip(texts, arrays, strict=True)):
            values = array[start : start + BATCH]
            batch[f"c{at}"] = np.ascontiguousarray(values) if text is None else text[values]
        part = scratch.with_suffix(f".{start}")
        with database.cursor() as cursor:
            try:
                cursor.register("batch", batch).execute(f"COPY batch TO {_literal(str(part))} ({options})")
            except duckdb.IOException as error:
                raise UserError(f"Cannot write to {part.parent}. Make room there, or set TMPDIR.") from error
        return part

    # While DuckDB formats one batch, Python gathers the next and appends the last.
    with _connection() as (database, scratch), path.open("wb") as file, ThreadPoolExecutor(2) as threads:
        if header:
            file.write(f"{delimiter.join(header)}\n".encode())
        starts = range(0, len(arrays[0]), BATCH)
        for first in range(0, len(starts), AHEAD):
            for part in threads.map(formatted, starts[first : first + AHEAD]):
                with part.open("rb") as lines:
                    shutil.copyfileobj(lines, file, 1 << 20)
                part.unlink()


def _texts(column: Coded, delimiter: str) -> Array:
    """The bytes of a file name that are not UTF-8 are written as escapes."""
    return np.array(
        [delimiter.join(cells).encode(errors="backslashreplace").decode() for cells in column.values], object
    )


def _joined(group: Sequence[int]) -> str:
    cells = f", '{JOINT}', ".join(f"c{at}" for at in group)
    return f"concat({cells})" if len(group) > 1 else cells


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@contextmanager
def _connection() -> Iterator[tuple["DuckDBPyConnection", Path]]:
    """A database in memory that fetches no extension, and a free name for a temporary file."""
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
    }
    with TemporaryDirectory(prefix="sessvar-") as folder, duckdb.connect(config=settings) as database:
        database.execute("SET enable_progress_bar = false")
        try:
            yield database, Path(folder, "text")
        except RuntimeError as error:
            if "interrupted" in str(error):  # DuckDB stops at a signal, but drops what its handler raised
                raise KeyboardInterrupt from error
            raise
