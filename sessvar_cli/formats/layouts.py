"""Which column of a score file or a trial list is which: by its header or, without one, by what the columns hold."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from sessvar_cli.formats import delimited

WORDS = dict.fromkeys(("target", "tgt", "genuine", "true", "same"), True) | dict.fromkeys(
    ("nontarget", "non-target", "imp", "impostor", "imposter", "false", "different"), False
)
NO_SCORE = ("", "nan", "-nan", "none", "na", "n/a", "#n/a", "null")
FRACTION = re.compile(r"[-+\N{MINUS SIGN}]?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)

# The names of each role's column, the best first. Bob's older files have one reference_id for template and person.
NAMES = {
    "model": "bio_ref_template_id bio_ref_reference_id enroll_template_id modelid model_id model enroll enrol "
    "enrollment enrolment enroll_id enrol_id",
    "claimed": "bio_ref_subject_id bio_ref_reference_id claimed_id",
    "probe": "probe_template_id probe_key segmentid segment_id segment probe_id probe test test_id test_label",
    "true": "probe_subject_id probe_reference_id real_id true_id",
    "side": "side",
    "label": "targettype target_type label target genuine is_genuine same is_same",
    "score": "score llr similarity distance",
    "attack": "probe_attack_type",
}
COMPANIONS = {"model": ("claimed",), "probe": ("true", "side")}
PREFIXES = {"model": "bio_ref_", "probe": "probe_"}
SCORES = (
    "label score",  # bob.measure
    "score label",  # Kaldi's compute-eer
    "model probe score",  # Kaldi
    "score model probe",  # the VoxCeleb challenges
    "model probe score label",  # WeSpeaker
    "model probe label score",  # SpeechBrain
    "label model probe score",  # a VoxCeleb list, with scores added
    "claimed true probe score",  # Bob
    "claimed model true probe score",
)
KEYS = ("model probe label", "label model probe")


@dataclass(frozen=True)
class Layout:
    roles: dict[str, int]  # the column of each role in NAMES that the file has
    width: int
    header: Sequence[str] = field(default_factory=list)

    def columns(self, role: str) -> dict[str, int]:
        """A role's column, if there is one. The model and the probe come with all else that describes them."""
        own = {name: self.roles[name] for name in (role, *COMPANIONS.get(role, ())) if name in self.roles}
        prefix = PREFIXES.get(role, ())
        return own | {name: at for name, at in self._without_role().items() if name.startswith(prefix)}

    def name(self, role: str) -> str:
        return self.header[self.roles[role]] if self.header else role

    def unused(self) -> list[str]:
        return [name for name in self._without_role() if not name.startswith(tuple(PREFIXES.values()))]

    def could_be_trial(self, cells: Sequence[str]) -> bool:
        """Whether a row has a score or a label in its place, as titles and headers have not."""
        present = {role: cells[at] for role, at in self.roles.items() if at < len(cells)}
        scored = "score" in present and _is_score(present["score"]) and sum(map(bool, cells)) > 1
        return scored or label(present.get("label", "")) is not None

    def _without_role(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.header) if name and at not in self.roles.values()}


def label(text: str) -> bool | None:
    """Whether a label says genuine. None if the text is no label."""
    try:
        return {1: True, 0: False, -1: False}.get(delimited.number(text))  # type: ignore[call-overload]
    except ValueError:
        return WORDS.get(text.lower())


def score(text: str) -> float:
    """NaN for a failure to acquire. ValueError says why the text is no score."""
    try:
        return float("nan") if text.lower() in NO_SCORE else delimited.number(text)
    except ValueError as error:
        raise ValueError(f"{error} (for a failure to acquire, write nan)") from None


def of_header(header: Sequence[str], scored: bool) -> Layout | None:
    """None unless the names are enough for a score file or, if not `scored`, for a trial list."""
    roles = {}
    for role, names in NAMES.items():
        if present := [name for name in names.split() if name in header]:
            roles[role] = header.index(present[0])
    has_ids = {"model", "probe"} <= roles.keys()
    has_labels = "label" in roles or {"claimed", "true"} <= roles.keys()
    enough = "score" in roles and (has_ids or has_labels) if scored else has_ids and "label" in roles
    return Layout(roles, len(header), header) if enough else None


def of_content(sample: Sequence[Sequence[str]], scored: bool) -> list[Layout]:
    """The layouts that fit rows from all over a file. A few bad rows do not count: the reader will name them."""
    sample = [row for row in sample if sum(map(bool, row)) > 1]
    if not sample:
        return []
    width = Counter(map(len, sample)).most_common(1)[0][0]
    rows = [row for row in sample if len(row) == width]
    filled = {at: cells for at, cells in enumerate(zip(*rows, strict=True)) if any(cells)}
    candidates = [names.split() for names in (SCORES if scored else KEYS) if len(names.split()) == len(filled)]
    fitting = [roles for roles in candidates if _fits(dict(zip(roles, filled.values(), strict=True)))]
    if len(fitting) > 1:  # Bob's layouts need a genuine trial, which a sample may lack if nothing else fits
        first, second, *_ = filled.values()
        fitting = [roles for roles in fitting if "true" not in roles or any(map(str.__eq__, first, second))]
    return [Layout(dict(zip(roles, filled, strict=True)), width) for roles in fitting]


def _fits(columns: dict[str, Sequence[str]]) -> bool:
    ids = [cells for role, cells in columns.items() if role not in ("label", "score")]
    if any(_mostly(cells, FRACTION.fullmatch) or _mostly(cells, lambda cell: cell.lower() in WORDS) for cells in ids):
        return False
    if "label" in columns and not _mostly(columns["label"], lambda cell: label(cell) is not None):
        return False
    if "score" in columns and 2 * sum(map(_is_score, columns["score"])) < len(columns["score"]):
        return False
    if list(columns) == ["score", "model", "probe"]:  # whole numbers there are a trial list's labels, or ids
        return _mostly(columns["score"], FRACTION.fullmatch)
    return "true" not in columns or _are_probes(columns["probe"], columns["true"])


def _are_probes(probes: Sequence[str], people: Sequence[str]) -> bool:
    """Not if they are labels or channels: two values or so, which several people share."""
    shared = len(set(zip(probes, people, strict=True))) > len(set(probes))
    return not (shared and (len(set(probes)) == 2 or _mostly(probes, lambda cell: label(cell) is not None)))


def _is_score(text: str) -> bool:
    try:
        score(text)
    except ValueError:
        return False
    return True


def _mostly(cells: Iterable[str], test: Callable[[str], object]) -> bool:
    passed = [bool(test(cell)) for cell in cells]
    return sum(passed) >= 0.75 * len(passed)
