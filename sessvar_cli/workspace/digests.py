"""Checksums of values, arrays and source files. They guard against accident, not forgery."""

import json
import os
import time
from collections.abc import Collection
from pathlib import Path

import numpy as np
import xxhash

from sessvar_cli.arrays import Array
from sessvar_cli.workspace.progress import progress
from sessvar_cli.workspace.publish import write_text

CACHE = ".sessvar-sources.json"  # the work folder may be one that holds the user's own files
SETTLE_NS = 2 * 10**9  # a file changed more recently could change again without its times showing it


def of_bytes(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def of_value(value: object) -> str:
    """Of anything that JSON can hold."""
    return of_bytes(json.dumps(value, sort_keys=True).encode())


def of_array(array: Array) -> str:
    hasher = xxhash.xxh3_128(f"{array.dtype.str}{array.shape}".encode())
    hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()


def of_sources(paths: Collection[str], work: Path) -> dict[str, tuple[str, int]]:
    """Each file's digest and size. Content is read again only when size, times or inode have changed."""
    try:
        cache = json.loads((work / CACHE).read_bytes())
    except (OSError, ValueError):
        cache = {}
    found = {}
    fresh = {}
    with progress("reading the samples", len(paths), "file") as advance:
        for path in paths:
            stat = os.stat(path)  # noqa: PTH116 - twice as fast as through Path, for a million files
            stamp = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
            *cached_stamp, digest = cache.get(path, [None])
            if cached_stamp != stamp:
                with open(path, "rb", buffering=0) as stream:  # noqa: PTH123
                    digest = of_bytes(stream.read())
                if time.time_ns() - stat.st_ctime_ns > SETTLE_NS:
                    fresh[path] = [*stamp, digest]
            found[path] = digest, stat.st_size
            advance()
    if fresh and os.access(work, os.W_OK):
        write_text(work / CACHE, json.dumps(cache | fresh))
    return found
