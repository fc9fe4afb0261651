"""Notes on who asked for which artifacts, which keys do not tell. They only word messages, and cannot go stale."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.stages.evaluating import data_fingerprint
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.publish import write_text

FOLDER = ".sessvar-runs"


@dataclass(frozen=True)
class Run:
    """The last time that a config was run or submitted on some data, with some --set options."""

    config: str
    data: str  # the names of the data and protocol folders
    assignments: list[str]
    artifacts: list[str]
    fingerprints: list[str]  # of the data, as `results` gives them

    @classmethod
    def of(cls, experiment: Experiment, source: str | None, assignments: Collection[str]) -> "Run":
        folders = [path.name for path in (experiment.config.data, experiment.config.protocol) if path]
        return cls(
            config=Path(source or "").name,
            data=", ".join(dict.fromkeys(folders)),
            assignments=sorted(assignments),
            artifacts=[one.name for one in experiment.artifacts()],
            fingerprints=sorted({data_fingerprint(one.data)[:6] for one in experiment.evaluations}),
        )

    def extends(self, other: "Run") -> bool:
        """Whether it is the other, or that with further --set options."""
        same = self.config == other.config and self.data == other.data
        return same and set(self.assignments) >= set(other.assignments)


def remember(experiment: Experiment, source: str | None, assignments: Collection[str]) -> None:
    run = Run.of(experiment, source, assignments)
    key = digests.of_value([run.config, run.data, run.assignments])[:20]
    with suppress(OSError):  # a finished folder may be read-only
        write_text(experiment.config.work / FOLDER / f"{key}.json", json.dumps(asdict(run)))


def own_artifacts(experiment: Experiment, source: str | None, assignments: Collection[str]) -> set[str]:
    """Those of the config's last run with the most of these --set options, and no others."""
    asked = Run.of(experiment, source, assignments)
    earlier = [run for run in _read(experiment.config.work) if asked.extends(run)]
    return set(max(earlier, key=lambda run: len(run.assignments)).artifacts) if earlier else set()


def data_names(work: Path) -> dict[str, str]:
    """By fingerprint."""
    return {fingerprint: run.data for run in _read(work) for fingerprint in run.fingerprints}


def _read(work: Path) -> Iterator[Run]:
    for path in sorted(work.glob(f"{FOLDER}/*.json")):
        with suppress(OSError, ValueError, TypeError):
            yield Run(**json.loads(path.read_bytes()))
