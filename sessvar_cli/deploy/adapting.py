"""Giving a packed model the cohort, calibration, threshold and screen of a new site. Its trained models stay."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array, Arrays, by_group, nested
from sessvar_cli.deploy.acquiring import Acquirer, Refused, Source, Sourcing
from sessvar_cli.deploy.packing import Model, is_packed
from sessvar_cli.deploy.screening import Screen
from sessvar_cli.deploy.support import FAR, Support
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.evaluation.trials import Trials
from sessvar_cli.protocols.splitting import MAX_T_MODELS, MAX_Z_PROBES, MIN_PEOPLE
from sessvar_cli.scoring import calibration
from sessvar_cli.scoring.normalisation import USES_T_MODELS, USES_Z_PROBES, Normaliser
from sessvar_cli.systems import bundle
from sessvar_cli.systems.base import stacked
from sessvar_cli.systems.matcher import Matcher, without_nearest
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.publish import refuse_to_overwrite

FOLDS = 10
RENEWED = ("calibration", "support", "screen", "known")


@dataclass(frozen=True, eq=False)
class Site:
    """Each person's first sample is a model, and the rest are probes. The same people are the cohort."""

    person: Array  # (S,): of each sample, ascending from 0

    @property
    def enrols(self) -> Array:
        return np.diff(self.person, prepend=-1) > 0

    @property
    def probe_person(self) -> Array:
        return self.person[~self.enrols]

    @property
    def model_person(self) -> Array:
        return self.person[self.enrols]

    def trials(self, scores: Array) -> Trials:
        """From the scores of all models by all probes."""
        model, probe = np.indices(scores.shape).reshape(2, -1)
        return Trials(scores.ravel(), model, probe, self.model_person, self.probe_person)

    def match(self, matcher: Matcher, samples: Arrays) -> tuple[Array, Arrays]:
        """One member's normalised scores, models by probes, and its new cohort."""
        system = matcher.system
        models = system.enroll(*_singly(samples, self.enrols))
        probes = system.prepare(*_singly(samples, ~self.enrols))
        raw = system.compare(models, probes)
        t_models = _evenly(len(models), MAX_T_MODELS)
        z_probes = _evenly(len(probes), MAX_Z_PROBES)

        # The threshold must hold for people who are not in the cohort, so a trial's own are left out of it.
        scores = np.empty(raw.shape, np.float32)
        model_fold = self.model_person % FOLDS
        probe_fold = self.probe_person % FOLDS
        for folds in product(np.unique(model_fold), np.unique(probe_fold)):
            rows = model_fold == folds[0]
            columns = probe_fold == folds[1]
            t = t_models[~np.isin(model_fold[t_models], folds)]
            z = z_probes[~np.isin(probe_fold[z_probes], folds)]
            normaliser = self._normaliser(matcher, raw, t, z)
            spread = normaliser.spread(without_nearest(raw[np.ix_(rows, z)], self.probe_person[z]))
            t_scores = without_nearest(raw[np.ix_(t, columns)].T, t).T
            block = np.ix_(rows, columns)
            scores[block] = normaliser.apply(raw[block], spread, t_scores)

        cohort = {"z_people": self.probe_person[z_probes]}
        if matcher.normaliser.method in USES_T_MODELS:
            cohort["t_models"] = models[t_models]
            cohort["t_spread"] = self._normaliser(matcher, raw, t_models, z_probes).cohort_spread
        if matcher.normaliser.method in USES_Z_PROBES:
            cohort["z_probes"] = probes[z_probes]
        return scores, cohort

    def _normaliser(self, matcher: Matcher, raw: Array, t_models: Array, z_probes: Array) -> Normaliser:
        old = matcher.normaliser
        same_person = self.model_person[t_models, None] == self.probe_person[z_probes]
        return replace(
            Normaliser.fit(old.method, old.top, raw[np.ix_(t_models, z_probes)], same_person), floor=old.floor
        )


def adapt(original: Path, people: Path, source: Sourcing, path: Path, far: float | None) -> Row:
    """Write the model as it is for a site's `people`, who are given as a gallery is."""
    header, arrays = bundle.read(original)
    if path.exists() and path.samefile(original):
        raise UserError(f"Adapting {original} in place would lose its own calibration. Give -o another name.")
    refuse_to_overwrite(path, is_packed)
    acquirer = Acquirer(bundle.Bundle(header, arrays), limits={}, known={})
    site, samples, measured = _acquire(acquirer, people, source)

    kept = {name: array for name, array in arrays.items() if not _is_renewed(name)}
    members = []
    for number, matcher in acquirer.bundle.matchers.items():
        normalised, cohort = site.match(matcher, by_group(samples)[number])
        members.append(normalised)
        kept |= nested(f"{number}/cohort", cohort)
    scores = np.stack(members, axis=-1)
    dev = site.trials(members[0])
    fitted = calibration.fit(scores.reshape(-1, len(members)), dev.genuine)
    if header["calibrated"]:
        dev = site.trials(fitted(scores))
    unseen = dev
    if len(members) > 1:
        claimed, true = dev.model_person[dev.model], dev.probe_person[dev.probe]
        unseen = replace(dev, score=calibration.cross_validate(scores.reshape(-1, len(members)), claimed, true))

    model = Model(
        header | {"dev_eer": 100 * unseen.scores.eer, "eval_hter": None, "adapted": True},
        kept | nested("calibration", {"weights": fitted.weights, "offset": fitted.offset}),
        Support.fit(dev, unseen, None if header["calibrated"] else fitted),
        Screen.fit(acquirer.modality.traits, measured, site.person.tolist()),
    )
    return model.write(path, far or header.get("far", FAR), "dev", unseen)


def _acquire(acquirer: Acquirer, people: Path, source: Sourcing) -> tuple[Site, Arrays, list[Arrays]]:
    """The site, and each of its samples encoded and measured. A copy would match itself, and is left out."""
    seen: dict[str, str] = {}

    def convert(sample: Source) -> tuple[Arrays, Arrays]:
        encoded, measured = acquirer.encode_and_measure(sample)
        name = str(sample[0] if isinstance(sample, tuple) else sample)
        digest = digests.of_value([digests.of_array(array) for array in encoded.values()])
        if digest in seen:
            raise Refused(name, f"it is a copy of {seen[digest]}")
        seen[digest] = name
        return encoded, measured

    everyone = [own for _, own in acquirer.people(people, source, convert)]
    sizes = np.array([len(own) for own in everyone])
    if (usable := np.count_nonzero(sizes > 1)) < MIN_PEOPLE:
        raise UserError(
            f"Adapting needs {MIN_PEOPLE} people with at least two samples each, and {people} has {usable}. "
            "Give a few dozen."
        )
    everyone.sort(key=lambda own: len(own) == 1)  # so that every fold has probes
    person = np.arange(len(everyone)).repeat([len(own) for own in everyone])
    encoded, measured = zip(*(sample for own in everyone for sample in own), strict=True)
    return Site(person), stacked(encoded), list(measured)


def _is_renewed(name: str) -> bool:
    group, _, rest = name.partition("/")
    return group in RENEWED or rest.startswith("cohort/")


def _singly(samples: Arrays, chosen: Array) -> tuple[Arrays, Array]:
    """Some samples, and an owner for each."""
    return {name: array[chosen] for name, array in samples.items()}, np.arange(np.count_nonzero(chosen))


def _evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
