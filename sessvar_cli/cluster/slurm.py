"""Submitting the stages that are not up to date to Slurm, as job arrays with dependencies."""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from sessvar_cli.config import syntax
from sessvar_cli.config.schema import Config
from sessvar_cli.config.slurm_keys import Resources
from sessvar_cli.errors import UserError, suggest
from sessvar_cli.stages.catalogue import STAGES
from sessvar_cli.stages.runner import check, pending
from sessvar_cli.workspace.artifact import Artifact, with_ancestors
from sessvar_cli.workspace.building import Shard

FOLDER, JOBS, SUBMITTED = "submissions", "jobs.json", "submitted.txt"
DEFAULT_TASKS = 8
FINISHED = "sessvar: task finished"
OPTIONS = {
    "partition": "partition",
    "account": "account",
    "gres": "gres",
    "time": "time",
    "memory": "mem",
    "cores": "cpus-per-task",
}


@dataclass
class Job:
    name: str
    stage: str
    artifacts: list[str]
    reads: list[str]  # all that those come from
    after: list[str] = field(default_factory=list)  # names of this submission's jobs, and ids of earlier ones
    id: str = ""
    folder: Path = Path()

    def failed_logs(self) -> list[Path]:
        logs = sorted(self.folder.glob(f"logs/{self.name}-*.log"))
        return [log for log in logs if not log.read_bytes().rstrip().endswith(FINISHED.encode())]


def prepare(work: Path, points: Sequence[tuple[Config, Sequence[Artifact]]]) -> Path | None:
    """Write frozen configs, batch scripts and submit.sh for each config's targets. None if nothing is left."""
    owners = {name: job.id for job, _ in queued(work) for name in job.artifacts}
    texts, jobs = {}, list[Job]()
    for number, (config, targets) in enumerate(points):
        for stage in config.slurm.stages.keys() - STAGES.keys():
            raise UserError(f"slurm.stages.{stage} is not a stage. {suggest(stage, STAGES)}")
        config_name = "config.yaml" if len(points) == 1 else f"config-{number}.yaml"
        for stage, group in groupby(pending(check(targets), targets), attrgetter("stage")):
            artifacts = list(group)
            if not (own := [one for one in artifacts if one.name not in owners]):
                continue
            awaited = {owners.get(one.name) for artifact in artifacts for one in (artifact, *artifact.inputs)}
            job = Job(
                f"{len(jobs):02}-{stage}",
                stage,
                [one.name for one in own],
                [one.name for one in with_ancestors(own)],
                sorted(filter(None, awaited)),
            )
            owners |= dict.fromkeys(job.artifacts, job.name)
            texts[f"{job.name}.sbatch"] = _batch_script(job, own, config, config_name)
            texts[config_name] = syntax.dump(config.model_dump(mode="json"))
            jobs.append(job)
    if not jobs:
        return None
    (work / FOLDER).mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=work / FOLDER))
    shutil.copymode(work / FOLDER, folder)
    (folder / "logs").mkdir()
    records = [{key: value for key, value in asdict(job).items() if key not in ("id", "folder")} for job in jobs]
    for name, text in (texts | {"submit.sh": _submit_script(jobs), JOBS: json.dumps(records, indent=1)}).items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def submit(folder: Path) -> list[Job]:
    if not shutil.which("sbatch"):
        raise UserError(
            f"sbatch is not on the PATH. Submit from a login node, or run there: bash {folder / 'submit.sh'}"
        )
    result = subprocess.run(["bash", str(folder / "submit.sh")], capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(
            f"Slurm refused a job: {result.stderr.strip()}\nCorrect the config's 'slurm' section and submit again."
        )
    return _submitted(folder)


def submitted(work: Path) -> list[Job]:
    """Every job that reached Slurm from this work folder, oldest first."""
    paths = sorted(work.glob(f"{FOLDER}/????????-??????-*/{SUBMITTED}"), key=lambda path: path.stat().st_mtime_ns)
    return [job for path in paths for job in _submitted(path.parent)]


def queued(work: Path) -> list[tuple[Job, str]]:
    """The jobs that are pending or running, each with a word on its tasks."""
    if not (jobs := submitted(work)) or not shutil.which("squeue"):
        return []
    command = ["squeue", "--noheader", "--array", "--states=PD,R,S,CF", "--format=%F %j %T"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(f"squeue failed: {result.stderr.strip()}\nTry again when Slurm answers.")
    tasks: dict[tuple[str, ...], Counter[str]] = {}
    for *key, state in map(str.split, result.stdout.splitlines()):
        tasks.setdefault(tuple(key), Counter())[state.lower()] += 1
    states = [(job, tasks.get((job.id, f"sessvar-{job.stage}"))) for job in jobs]
    return [(job, ", ".join(f"{n} {state}" for state, n in counts.items())) for job, counts in states if counts]


def notes(work: Path) -> Mapping[str, str]:
    """For each artifact that was submitted, what became of its latest job."""
    states = {job.id: state for job, state in queued(work)}
    latest = {name: job for job in submitted(work) for name in job.artifacts}

    def note(job: Job) -> str:
        if job.id in states:
            return f"job {job.id}: {states[job.id]}"
        if logs := job.failed_logs():
            return f"job {job.id} failed: see {logs[0]}" + (f" and {len(logs) - 1} more" if len(logs) > 1 else "")
        return f"job {job.id} left the queue without making it: submit again"

    return {name: note(job) for name, job in latest.items()}


def _submitted(folder: Path) -> list[Job]:
    ids = dict(line.split() for line in (folder / SUBMITTED).read_text().splitlines())
    records = json.loads((folder / JOBS).read_bytes())
    return [Job(**record, id=ids[record["name"]], folder=folder) for record in records if record["name"] in ids]


def _batch_script(job: Job, artifacts: Sequence[Artifact], config: Config, config_name: str) -> str:
    resources = config.slurm.model_dump() | config.slurm.stages.get(job.stage, Resources()).model_dump(
        exclude_none=True
    )
    options = {"job-name": f"sessvar-{job.stage}", "output": f"logs/{job.name}-%j.log", "nodes": 1, "ntasks": 1}
    options |= {option: resources[key] for key, option in OPTIONS.items() if resources[key]}
    command = shlex.join([sys.executable, "-m", "sessvar_cli", job.stage, config_name])
    if STAGES[job.stage].sharded:
        tasks = min(resources["tasks"] or DEFAULT_TASKS, max(len(one.parts) for one in artifacts))
        options |= {"array": _ranges(list(_unfinished(artifacts, tasks))), "output": f"logs/{job.name}-%a.log"}
        command += f' --shard "$SLURM_ARRAY_TASK_ID/{tasks}"'  # Slurm's own count is 1 when one index is resubmitted
    directives = [f"#SBATCH --{option}={value}" for option, value in options.items()]
    return "\n".join(["#!/bin/bash", *directives, "set -euo pipefail", command, f"echo '{FINISHED}'", ""])


def _unfinished(artifacts: Sequence[Artifact], tasks: int) -> Iterator[int]:
    """The array's indices that have work to do; the first, if only a manifest is missing."""
    busy = [
        task
        for task in range(tasks)
        if any(
            not (all(i.current for i in one.inputs) and one.published(part))
            for one in artifacts
            for part in Shard(task, tasks).needs(one)
        )
    ]
    return iter(busy or [0])


def _ranges(numbers: Sequence[int]) -> str:
    """[0, 1, 2, 5] as 0-2,5"""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _submit_script(jobs: Sequence[Job]) -> str:
    variables = {job.name: f"job{number}" for number, job in enumerate(jobs)}
    lines = [
        "#!/bin/bash",
        "set -euo pipefail",
        'cd "$(dirname "$0")"',
        "",
        "submit() {  # NAME [OPTION]...: queue NAME.sbatch, note its id and print it",
        '    id=$(sbatch --parsable --kill-on-invalid-dep=yes "${@:2}" "$1.sbatch") || return',
        f'    echo "$1 ${{id%%;*}}" >> {SUBMITTED}',
        '    echo "${id%%;*}"',
        "}",
        "",
    ]
    for job in jobs:
        after = ":".join(f"${variables[name]}" if name in variables else str(int(name)) for name in job.after)
        lines.append(
            f"{variables[job.name]}=$(submit {job.name}" + (f' "--dependency=afterok:{after}")' if after else ")")
        )
    return "\n".join([*lines, ""])
