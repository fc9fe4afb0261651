"""The jobs that were submitted from a work folder, and which of them Slurm still has."""

import json
import os
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from sessvar_cli.errors import UserError

FOLDER = "submissions"
JOBS = "jobs.json"
SUBMITTED = "submitted.txt"  # a line for each job: its name, and what `sbatch --parsable` printed
FINISHED = "sessvar: task finished"

# Slurm keeps adding states, and all but these mean that the job may still run.
ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
}


@dataclass(frozen=True)
class Job:
    name: str
    stage: str
    artifacts: list[str]
    reads: list[str]  # all that those come from
    after: list[str]  # names of this submission's jobs, and ids of earlier ones

    @property
    def slurm_name(self) -> str:
        return f"sessvar-{self.stage}"


@dataclass(frozen=True)
class Submitted(Job):
    id: str
    cluster: str  # empty for the local one
    folder: Path

    def failed_logs(self) -> list[Path]:
        logs = sorted(self.folder.glob(f"logs/{self.name}-*.log"))
        return [log for log in logs if FINISHED.encode() not in log.read_bytes()]


def as_json(jobs: Sequence[Job]) -> str:
    return json.dumps([asdict(job) for job in jobs], indent=1)


def of_submission(folder: Path) -> Iterator[Submitted]:
    receipts = dict(line.split(" ", 1) for line in (folder / SUBMITTED).read_text().splitlines())
    for record in json.loads((folder / JOBS).read_bytes()):
        if record["name"] in receipts:
            number, _, cluster = receipts[record["name"]].partition(";")
            yield Submitted(**record, id=number, cluster=cluster, folder=folder)


def submitted(work: Path) -> list[Submitted]:
    """Every job that reached Slurm from this work folder, oldest first."""
    receipts = [path for path in work.glob(f"{FOLDER}/*/{SUBMITTED}") if path.with_name(JOBS).exists()]
    receipts.sort(key=lambda path: path.stat().st_mtime_ns)
    return [job for path in receipts for job in of_submission(path.parent)]


def queued(work: Path) -> list[tuple[Submitted, str]]:
    """The jobs that have not ended, each with the states of its tasks, as in "2 running, 6 pending"."""
    if not shutil.which("squeue"):
        return []
    jobs = submitted(work)
    queues = {cluster: _queue(cluster, jobs) for cluster in {job.cluster for job in jobs}}
    return [
        (job, ", ".join(f"{count} {state}" for state, count in tasks.items()))
        for job in jobs
        if (tasks := queues[job.cluster][job.id, job.slurm_name])
    ]


def _queue(cluster: str, jobs: Sequence[Job]) -> defaultdict[tuple[str, str], Counter[str]]:
    """The states of a cluster's live tasks, by id and by name, since Slurm uses ids again."""
    names = ",".join(sorted({job.slurm_name for job in jobs}))
    command = ["squeue", "--noheader", "--all", "--array", "--states=all", f"--name={names}", "--format=%F %j %T"]
    if cluster:
        command.append(f"--clusters={cluster}")
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    unfiltered.pop("SLURM_CLUSTERS", None)
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace", env=unfiltered, check=False)
    if answer.returncode:
        raise UserError(f"squeue failed: {answer.stderr.strip()}\nTry again when Slurm answers.")
    tasks: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for line in answer.stdout.splitlines():
        match line.split():
            case [number, name, state] if state not in ENDED:
                tasks[number, name][state.lower()] += 1
    return tasks
