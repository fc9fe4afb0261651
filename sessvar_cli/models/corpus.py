"""Training data as batches that load on demand, and the one reduction over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from sessvar_cli.arrays import BadArgument

Batch = TypeVar("Batch")
Result = TypeVar("Result")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@dataclass(frozen=True)
class Corpus(Generic[Batch]):
    """`map` may run anywhere, as long as it returns results in order like the built-in."""

    loaders: Sequence[Callable[[], Batch]]
    map: Map = map

    @classmethod
    def of(cls, *batches: Batch) -> "Corpus[Batch]":
        """A corpus of batches that are in memory already."""
        return cls([partial(batches.__getitem__, i) for i in range(len(batches))])

    def each(self, measure: Callable[[Batch], Result]) -> Iterator[Result]:
        return self.map(partial(_load_and, measure), self.loaders)

    def total(self, measure: Callable[[Batch], Result]) -> Result:
        """The field-by-field sum of a named tuple, in float64 and in batch order."""
        if not self.loaders:
            raise BadArgument("the corpus has no batches")
        results: Iterator[Any] = self.each(measure)
        first = next(results)
        sums = [np.array(field, np.float64) for field in first]
        for result in results:
            for total, field in zip(sums, result, strict=True):
                total += field
        return type(first)(*sums)


def _load_and(measure: Callable[[Batch], Result], load: Callable[[], Batch]) -> Result:
    return measure(load())
