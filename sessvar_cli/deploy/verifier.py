"""Using a packed system on new samples."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy  # its modules load on first use

from sessvar_cli.arrays import Array, Arrays, BadArgument, by_group
from sessvar_cli.deploy.acquiring import Acquirer, File, Refused, Source, Sourcing
from sessvar_cli.deploy.support import FAR, FPIR, Support, checked_rate, percent
from sessvar_cli.errors import UserError
from sessvar_cli.systems import bundle
from sessvar_cli.systems.base import stacked
from sessvar_cli.workspace.executors import side_by_side

log = logging.getLogger(__name__)
REMEMBERED = 1000  # models, and probes, of a list of pairs
STRANGERS = 200  # of a gallery's people, at most, who are tried against the rest
SURPRISE = 0.01  # the chance of so many false matches in a gallery, below which the threshold is doubted
OUTDATED = "This model was packed by sessvar 0.1.0, with only the threshold of the equal error rate"


class Decision(NamedTuple):
    """The outcome of one comparison.

    Attributes:
        score: On the scale of the experiment's scores, and of the threshold.
        llr: The natural logarithm of the calibrated likelihood ratio, within the model's `llr_bounds`.
        accepted: Whether the score reaches the threshold. The decision itself is true only then.
    """

    score: float
    llr: float
    accepted: bool

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True, eq=False)
class Enrolled:
    """A person's model, which only the verifier that made it can use."""

    record: Array
    as_probe: Array  # the first sample, to try against the others of a gallery
    origin: str  # the digest of the packed model


class Verifier:
    """A packed model. Bad input raises `sessvar_cli.errors.UserError`, and an unusable sample its subclass `Refused`.

    A sample is a path, or an array: an image (H, W) or RGB (H, W, 3) from 0 to 255, a waveform at 16 kHz from -1 to 1,
    or feature vectors (T, M). A pair `(sample, (reye_x, reye_y, leye_x, leye_y))` gives a face's eyes, which are
    otherwise found by the detector. What a user should know about a decision is logged as a warning.

    Attributes:
        threshold: The least score that `verify` accepts by default.
        llr_bounds: The lowest and the highest `llr` that dev supports.
    """

    def __init__(self, path: File) -> None:
        header, arrays = bundle.read(_path(path))
        groups = by_group(arrays)
        self._bundle = bundle.Bundle(header, arrays, side_by_side)
        self._acquirer = Acquirer(self._bundle, groups.get("screen", {}), groups.get("known", {}))
        self._support = Support.from_arrays(groups["support"]) if "support" in groups else None
        self._warned: set[str] = set()
        self._last_gallery: tuple[object, Array] = None, np.empty(0)
        self.threshold: float = header["threshold"]
        lowest, highest = self._support.llr_bounds.tolist() if self._support else (-np.inf, np.inf)
        self.llr_bounds: tuple[float, float] = lowest, highest

    def enroll(self, *sources: Source) -> Enrolled:
        """Make one person's model from one or more samples."""
        if not sources:
            raise BadArgument("Enrolment needs at least one sample.")
        return self._enrolled([self._acquirer.encode(source) for source in sources])

    def enroll_gallery(self, gallery: File, source: Sourcing = Path) -> dict[str, Enrolled]:
        """Enrol everyone in a gallery. A sample that is refused is left out, with a warning.

        Args:
            gallery: A folder with a folder or a file for each person, or a CSV of paths and people.
            source: Turns each file's path into a sample, as by adding its eyes.

        Returns:
            Each person's model, by name.
        """
        people = self._acquirer.people(_path(gallery), source, self._acquirer.encode)
        return {person: self._enrolled(samples) for person, samples in people}

    def verify(self, person: Enrolled, probe: Source, *more: Source, far: float | None = None) -> Decision:
        """Decide whether one or more samples are of an enrolled person.

        Args:
            far: The share of impostors that may be accepted. By default, the one that the model was packed with.
        """
        self._require_own([person])
        threshold = self.threshold_for(far)
        (decision,) = self._decide(person.record, self._prepare(probe, *more), threshold)
        return decision

    def verify_pairs(
        self, pairs: Sequence[tuple[Path, Path]], source: Sourcing = Path, far: float | None = None
    ) -> Iterator[Decision | Refused]:
        """For each pair of a file to enrol and one to probe with, the decision or why there is none."""
        pairs = list(pairs)
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise BadArgument("The pairs must be a list, with two paths in each entry.")
        threshold = self.threshold_for(far)
        encoded = lru_cache(REMEMBERED)(lambda path: self._acquirer.encode(source(path)))
        model = lru_cache(REMEMBERED)(lambda path: self._bundle.enroll(*_template([encoded(path)])))
        probe = lru_cache(REMEMBERED)(lambda path: self._bundle.prepare(*_template([encoded(path)])))
        for first, second in pairs:
            try:
                yield from self._decide(model(_path(first)), probe(_path(second)), threshold)
            except Refused as refusal:
                yield refusal

    def identify(
        self, gallery: Mapping[str, Enrolled], probe: Source, *more: Source, far: float | None = None
    ) -> list[tuple[str, Decision]]:
        """Compare one or more samples of a person with everyone in a mapping from names to enrolled people.

        Args:
            far: The share of strangers that may be accepted as anyone at all. By default 1%.

        Returns:
            Each name with its decision, best match first. If the first is not accepted, the answer is nobody.
        """
        if not isinstance(gallery, Mapping) or not gallery:
            raise BadArgument("The gallery must map at least one name to a person from enroll().")
        self._require_own(list(gallery.values()))
        prepared = self._prepare(probe, *more)
        threshold = self.threshold_for(far, len(gallery))
        contents = list(gallery.items()), far
        known, models = self._last_gallery
        if contents != known:
            models = np.concatenate([person.record for person in gallery.values()])
            self._try_on_itself(gallery, models, far)
            self._last_gallery = contents, models
        decisions = self._decide(models, prepared, threshold)
        return sorted(zip(gallery, decisions, strict=True), key=lambda match: -match[1].score)

    def threshold_for(self, far: float | None = None, people: int | None = None) -> float:
        """The least score that `verify` accepts or, given the number of people in the gallery, `identify`."""
        if self._support is None:
            if far is not None:
                raise UserError(f"{OUTDATED}. To choose a false accept rate, pack it again.")
            self._warn(f"{OUTDATED}: it accepts many impostors, and refuses no sample. Pack it again.")
            return self.threshold
        rate = self._rate(far, people)
        shortfall = self._support.shortfall(rate)
        if shortfall and people and people > 1:
            worst = min(1, self._support.shown(rate) * people)
            self._warn(
                f"Dev cannot support so large a gallery, of {people:,}: up to {percent(worst)} of strangers may be "
                f"identified, not {percent(rate * people)}. Pack with more people in dev."
            )
        elif shortfall:
            self._warn(shortfall)
        return self._support.threshold(rate)

    def _rate(self, far: float | None, people: int | None) -> float:
        """For one comparison. A stranger has a chance against each of a gallery's people."""
        if far is not None:
            return checked_rate(far) / (people or 1)
        packed = self._bundle.header.get("far", FAR)
        return min(packed, FPIR / people) if people else packed

    def _try_on_itself(self, gallery: Mapping[str, Enrolled], models: Array, far: float | None) -> None:
        """Each person is a stranger to the rest. Warn if far more of them are accepted than dev promises."""
        names = list(gallery)
        tried = np.arange(0, len(names), -(-len(names) // STRANGERS))
        scores, _ = self._bundle.compare(models, np.concatenate([gallery[names[i]].as_probe for i in tried]))
        scores[tried, np.arange(len(tried))] = -np.inf
        matched = np.count_nonzero(scores.max(0) >= self.threshold_for(far, len(names)))
        asked = self._rate(far, len(names))
        rate = self._support.shown(asked) if self._support else asked
        promised = 1 - (1 - rate) ** (len(names) - 1)
        # Two people who are alike match each other, so the counts are halved.
        if matched and scipy.special.bdtrc((matched - 1) // 2, (len(tried) + 1) // 2, promised) < SURPRISE:
            model, probe = np.unravel_index(scores.argmax(), scores.shape)
            self._warn(
                f"The threshold does not hold for this gallery: {matched} of {len(tried)} of its own people are "
                f"accepted as someone else, above all '{names[tried[probe]]}' as '{names[model]}'. Unless they are "
                "listed twice, adapt the model: sessvar pack MODEL --site PEOPLE -o NEW"
            )

    def _decide(self, models: Array, probe: Array, threshold: float) -> list[Decision]:
        scores, llrs = self._bundle.compare(models, probe)
        bounded = llrs[:, 0].astype(np.float64).clip(*self.llr_bounds)
        pairs = zip(scores[:, 0].tolist(), bounded.tolist(), strict=True)
        return [Decision(score, llr, score >= threshold) for score, llr in pairs]

    def _enrolled(self, samples: Sequence[Arrays]) -> Enrolled:
        record = self._bundle.enroll(*_template(samples))
        return Enrolled(record, self._bundle.prepare(*_template(samples[:1])), self._bundle.header["digest"])

    def _prepare(self, *sources: Source) -> Array:
        return self._bundle.prepare(*_template([self._acquirer.encode(source) for source in sources]))

    def _require_own(self, people: Sequence[object]) -> None:
        if not all(isinstance(one, Enrolled) and one.origin == self._bundle.header["digest"] for one in people):
            raise BadArgument("Each person must come from this model's own enroll().")

    def _warn(self, message: str) -> None:
        """Once, however many probes follow."""
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def _path(path: File) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise BadArgument(f"Expected a path, not {path!r:.60}.")
    return Path(path)


def _template(samples: Sequence[Arrays]) -> tuple[Arrays, Array]:
    """The encoded samples, and their one owner."""
    return stacked(samples), np.zeros(len(samples), np.int64)
