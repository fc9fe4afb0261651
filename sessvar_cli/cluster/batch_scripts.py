"""The shell scripts of a submission: one for each job, and submit.sh, which queues them.

To sbatch, its command line beats SBATCH_* variables, and those beat a script's directives. So submit.sh hides the
variables that would undo a directive, and puts free text, which only the shell can quote, on the command line.
"""

import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from sessvar_cli.cluster.jobs import FINISHED, SUBMITTED, Job
from sessvar_cli.config.slurm_keys import Resources
from sessvar_cli.errors import UserError


class Directive(NamedTuple):
    option: str
    rivals: tuple[str, ...]  # the variables that would override it


DIRECTIVES = {
    "partition": Directive("partition", ("SBATCH_PARTITION",)),
    "account": Directive("account", ("SBATCH_ACCOUNT",)),
    "gres": Directive("gres", ("SBATCH_GRES",)),
    "time": Directive("time", ("SBATCH_TIMELIMIT",)),
    "memory": Directive("mem", ("SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU")),
    "cores": Directive("cpus-per-task", ("SBATCH_CPUS_PER_GPU",)),
}
OWN_OPTIONS = ("array", "chdir", "dependency", "error", "job-name", "nodes", "ntasks", "output", "parsable", "wrap")
NO_JOB_ID = ("help", "quiet", "test-only", "usage", "version", "wait")  # with these, sbatch gives none at once

PREAMBLE = f"""\
#!/bin/bash
set -euo pipefail
cd "$(dirname "$0")"
unset SBATCH_ARRAY_INX SBATCH_ERROR SBATCH_JOB_NAME SBATCH_WAIT

submit() {{  # NAME LOG [OPTION]...: queue NAME.sbatch, note its id and print it
    log="${{PWD//\\%/%%}}/logs/$1-$2.log"  # to Slurm, %% is a plain %
    id=$(sbatch --parsable --kill-on-invalid-dep=yes --output="$log" "${{@:3}}" "$1.sbatch") || return
    echo "$1 $id" >> {SUBMITTED}
    echo "${{id%%;*}}"
}}
"""


class Array(NamedTuple):
    """The tasks to run, of the `size` that share a stage."""

    tasks: Sequence[int]
    size: int


@dataclass(frozen=True)
class Batch:
    """A job, with how to run it."""

    job: Job
    config_name: str
    resources: Resources
    array: Array | None

    def script(self) -> str:
        options: dict[str, object] = {"job-name": self.job.slurm_name, "nodes": 1, "ntasks": 1}
        options |= {directive.option: value for directive, value in self._directives()}
        command = shlex.join([sys.executable, "-m", "sessvar_cli", self.job.stage, self.config_name])
        if self.array:
            options["array"] = _ranges(self.array.tasks)
            command += f' --shard "$SLURM_ARRAY_TASK_ID/{self.array.size}"'  # Slurm counts only the tasks that run
        directives = [f"#SBATCH --{option}={value}" for option, value in options.items()]
        return "\n".join(["#!/bin/bash", *directives, "set -euo pipefail", command, f"echo '{FINISHED}'", ""])

    def submission(self, awaited: Sequence[str]) -> str:
        """The shell command that queues it after the jobs with these ids, which may be shell variables."""
        command = shlex.join(["submit", self.job.name, "%a" if self.array else "%j", *self._free_options()])
        if awaited:
            command += f' "--dependency=afterok:{":".join(awaited)}"'
        rivals = [name for directive, _ in self._directives() for name in directive.rivals]
        return f"unset {' '.join(rivals)}; {command}" if rivals else command

    def _directives(self) -> Iterator[tuple[Directive, object]]:
        for key, directive in DIRECTIVES.items():
            if value := getattr(self.resources, key):
                yield directive, value

    def _free_options(self) -> Iterator[str]:
        for name, value in self.resources.options.items():
            if value is None or value.lower() == "false":
                continue
            yield f"--{name}" if value.lower() == "true" else f"--{name}={value}"


def check_options(resources: Resources) -> None:
    """Refuse the options that sessvar sets itself. sbatch takes any beginning of a name."""
    for name in resources.options:
        for key, directive in DIRECTIVES.items():
            if directive.option.startswith(name):
                raise UserError(f"sbatch's --{directive.option} has a key of its own. Use slurm.{key} for it.")
        for option in (*OWN_OPTIONS, *NO_JOB_ID):
            if option.startswith(name):
                raise UserError(f"With sbatch's --{option}, sessvar could not follow its jobs. Remove that option.")


def submit_script(batches: Sequence[Batch]) -> str:
    variables = {batch.job.name: f"job{number}" for number, batch in enumerate(batches)}
    lines = [PREAMBLE]
    for batch in batches:
        awaited = [f"${variables[name]}" if name in variables else str(int(name)) for name in batch.job.after]
        lines.append(f"{variables[batch.job.name]}=$({batch.submission(awaited)})")
    return "\n".join([*lines, ""])


def _ranges(numbers: Sequence[int]) -> str:
    """[0, 1, 2, 5] as 0-2,5"""
    ranges = []
    for _, run in groupby(range(len(numbers)), lambda index: numbers[index] - index):
        first, *rest = (numbers[index] for index in run)
        ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ",".join(ranges)
