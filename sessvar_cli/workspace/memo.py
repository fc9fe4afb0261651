"""Keeps what a stage's tasks read again and again, within a fixed budget for each process."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")
BUDGET = 1_200_000_000  # bytes; beyond it data is read from disk on every pass

_lock = threading.Lock()
_kept: dict[Hashable, Any] = {}
_sizes: dict[Hashable, int] = {}
_making: dict[Hashable, threading.Lock] = {}
_scope = ""


def remember(scope: str, key: Hashable, make: Callable[[], Value], size: Callable[[Value], int] = lambda _: 0) -> Value:
    """`make()`, or its earlier result. A new scope forgets the last one.

    Nothing is evicted within a scope: passes are cyclic, so the oldest entry is the next one needed.
    """
    global _scope
    with _lock:
        if scope != _scope:
            _clear()
            _scope = scope
        making = _making.setdefault(key, threading.Lock())
    with making:  # so that two threads do not both make it
        with _lock:
            if scope == _scope and key in _kept:
                return _kept[key]
        value = make()
        with _lock:
            if scope == _scope and sum(_sizes.values()) + size(value) <= BUDGET:
                _kept[key] = value
                _sizes[key] = size(value)
        return value


def forget() -> None:
    with _lock:
        _clear()


def _clear() -> None:
    for entries in (_kept, _sizes, _making):
        entries.clear()
