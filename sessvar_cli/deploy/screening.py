"""The one test of whether a sample is like those that a model was made from, whatever its system.

The modality measures some traits of each sample. The screen learns their range, and refuses what is well beyond it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array, Arrays, by_group, nested
from sessvar_cli.modalities.modality import Trait
from sessvar_cli.systems.base import stacked

TAIL = 0.01  # of the known samples, at each end, that have no say in a limit
MARGIN = 0.5  # a limit lies beyond the rest by this share of their reach from the median
RIDGE = 3  # times the mean variance: few samples must serve for a pattern of hundreds of values
FOLDS = 3


@dataclass(frozen=True, eq=False)
class Screen:
    traits: Mapping[str, Trait]
    limits: Mapping[str, Arrays]  # for each trait `low` and `high`, and a pattern's `template`

    @classmethod
    def fit(cls, traits: Mapping[str, Trait], measured: Sequence[Arrays], people: Sequence[str]) -> "Screen":
        """From the measures of ordinary samples, and whose they are."""
        fold = np.unique(people, return_inverse=True)[1] % FOLDS
        columns = stacked(measured).items()
        return cls(traits, {name: _limits(traits[name], values, fold) for name, values in columns})

    @classmethod
    def from_arrays(cls, traits: Mapping[str, Trait], arrays: Arrays) -> "Screen":
        return cls(traits, by_group(arrays))

    def to_arrays(self) -> Arrays:
        return {path: array for name, own in self.limits.items() for path, array in nested(name, own).items()}

    def objection(self, measured: Arrays) -> str | None:
        """Why a sample is refused, if it is."""
        for name, trait in self.traits.items():
            if (limits := self.limits.get(name)) is None:
                continue
            values = measured[name] @ limits["template"] if trait.pattern else measured[name]
            if trait.low and (values < limits["low"]).any():
                return trait.low
            if trait.high and (values > limits["high"]).any():
                return trait.high
        return None


def _limits(trait: Trait, values: Array, fold: Array) -> Arrays:
    """From values (samples, size). A pattern becomes one value: its match with a template made from other people."""
    limits = {}
    if trait.pattern:
        limits["template"] = _template(values)
        values = np.concatenate([values[fold == k] @ _template(values[fold != k]) for k in np.unique(fold)])
    low, median, high = np.quantile(values, [TAIL, 0.5, 1 - TAIL], axis=0)
    limits["low"] = low - np.maximum(MARGIN * (median - low), trait.tolerance)
    limits["high"] = high + np.maximum(MARGIN * (high - median), trait.tolerance)
    return limits


def _template(patterns: Array) -> Array:
    """The whitened mean, (size, 1). It matches the mean pattern by 1, and an unrelated one by about 0."""
    mean = patterns.mean(0)
    covariance = np.cov(patterns.T, bias=True)
    ridge = RIDGE * covariance.diagonal().mean() + 1e-9
    weights = np.linalg.solve(covariance + ridge * np.eye(len(mean)), mean)
    return weights[:, None] / max(weights @ mean, 1e-9)
