"""Submitting the stages that are not up to date to Slurm, as job arrays with dependencies."""

import shlex
import shutil
import subprocess
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from sessvar_cli.cluster import batch_scripts, jobs
from sessvar_cli.cluster.batch_scripts import Array, Batch
from sessvar_cli.config import syntax
from sessvar_cli.config.schema import Config
from sessvar_cli.config.slurm_keys import Resources, Slurm
from sessvar_cli.errors import UserError, suggest
from sessvar_cli.stages.catalogue import STAGES
from sessvar_cli.stages.runner import check, pending
from sessvar_cli.workspace.artifact import Artifact, with_ancestors
from sessvar_cli.workspace.building import Shard
from sessvar_cli.workspace.publish import write_text

DEFAULT_TASKS = 8
SCRIPT = "submit.sh"


class Goal(NamedTuple):
    """What to make, and the config that makes it."""

    config: Config
    targets: Sequence[Artifact]


def prepare(work: Path, goals: Sequence[Goal]) -> Path | None:
    """Write a folder with frozen configs, batch scripts and submit.sh. None if nothing is left to submit."""
    if "\\" in str(work):
        raise UserError(f"Slurm cannot write logs in {work}, whose name has a backslash. Use another --work folder.")
    names = ["config.yaml"] if len(goals) == 1 else [f"config-{number}.yaml" for number in range(len(goals))]
    named = dict(zip(names, goals, strict=True))
    batches = list(_batches(work, named))
    if not batches:
        return None
    folder = work / jobs.FOLDER / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}"
    for name in {batch.config_name for batch in batches}:
        write_text(folder / name, syntax.dump(named[name].config.model_dump(mode="json")))
    for batch in batches:
        write_text(folder / f"{batch.job.name}.sbatch", batch.script())
    (folder / "logs").mkdir()
    write_text(folder / jobs.JOBS, jobs.as_json([batch.job for batch in batches]))
    write_text(folder / SCRIPT, batch_scripts.submit_script(batches))
    return folder


def submit(folder: Path) -> list[jobs.Submitted]:
    if not shutil.which("sbatch"):
        raise UserError(f"sbatch is not on the PATH. Submit from a login node, or run there: {command(folder)}")
    answer = subprocess.run(["bash", folder / SCRIPT], capture_output=True, text=True, errors="replace", check=False)
    if answer.returncode:
        cure = "Correct the config's 'slurm' section and submit again."
        raise UserError(f"Slurm refused a job: {answer.stderr.strip()}\n{cure}")
    return list(jobs.of_submission(folder))


def command(folder: Path) -> str:
    """What submits a prepared folder."""
    return shlex.join(["bash", str(folder / SCRIPT)])


def notes(work: Path) -> Mapping[str, str]:
    """For each artifact that was submitted, what became of its latest job."""
    states = {job.id: state for job, state in jobs.queued(work)}
    latest = {name: job for job in jobs.submitted(work) for name in job.artifacts}

    def note(job: jobs.Submitted) -> str:
        if job.id in states:
            return f"job {job.id}: {states[job.id]}"
        if logs := job.failed_logs():
            return f"job {job.id} failed: see {logs[0]}" + (f" and {len(logs) - 1} more" if len(logs) > 1 else "")
        return f"job {job.id} left the queue without making it: submit again"

    return {name: note(job) for name, job in latest.items()}


def _batches(work: Path, goals: Mapping[str, Goal]) -> Iterator[Batch]:
    """A job for each stage of each goal, unless earlier jobs make all its artifacts."""
    makers = {name: job.id for job, _ in jobs.queued(work) for name in job.artifacts}
    number = 0
    for config_name, (config, targets) in goals.items():
        _check_keys(config.slurm)
        for stage, group in groupby(pending(check(targets), targets), attrgetter("stage")):
            artifacts = list(group)
            own = [one for one in artifacts if one.name not in makers]
            if not own:
                continue
            touched = {one.name for artifact in artifacts for one in (artifact, *_sources(artifact))}
            job = jobs.Job(
                name=f"{number:02}-{stage}",
                stage=stage,
                artifacts=[one.name for one in own],
                reads=[one.name for one in with_ancestors(own)],
                after=sorted({makers[name] for name in touched if name in makers}),
            )
            makers |= dict.fromkeys(job.artifacts, job.name)
            number += 1
            resources = config.slurm.of_stage(stage)
            yield Batch(job, config_name, resources, _array(own, resources) if STAGES[stage].sharded else None)


def _sources(artifact: Artifact) -> Iterator[Artifact]:
    """Its inputs; and theirs, where an input may be computed in memory and so has no job."""
    for one in artifact.inputs:
        yield one
        if one.optional:
            yield from _sources(one)


def _check_keys(slurm: Slurm) -> None:
    for stage in slurm.stages.keys() - STAGES.keys():
        raise UserError(f"slurm.stages.{stage} is not a stage. {suggest(stage, STAGES)}")
    for resources in (slurm, *slurm.stages.values()):
        batch_scripts.check_options(resources)


def _array(artifacts: Sequence[Artifact], resources: Resources) -> Array:
    """With the tasks that have work to do; the first, if only a manifest is missing."""
    size = min(resources.tasks or DEFAULT_TASKS, max(len(one.parts) for one in artifacts))
    busy = [task for task in range(size) if any(_unfinished(one, Shard(task, size)) for one in artifacts)]
    return Array(busy or [0], size)


def _unfinished(artifact: Artifact, shard: Shard) -> bool:
    inputs_done = all(one.current for one in artifact.inputs)
    return any(not (inputs_done and artifact.published(part)) for part in shard.needs(artifact))
