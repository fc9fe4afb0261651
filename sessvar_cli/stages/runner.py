"""Bringing artifacts up to date."""

import logging
import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from sessvar_cli.errors import Problems, UserError, abridged
from sessvar_cli.stages.catalogue import in_order
from sessvar_cli.stages.status import describe
from sessvar_cli.workspace.artifact import Artifact, needed, with_ancestors
from sessvar_cli.workspace.building import Shard, build
from sessvar_cli.workspace.executors import Executor
from sessvar_cli.workspace.files import Damaged, Replaced
from sessvar_cli.workspace.leases import lease

log = logging.getLogger(__name__)
Result = TypeVar("Result")
MAX_REPAIRS = 3  # of one file, or of one artifact's manifest: beyond that the disk is at fault
NOTEWORTHY = 1.0  # seconds; in a run, quicker artifacts share one line of the log
UNSTABLE = "Check the disk, and stop other jobs that use --force here."


@dataclass(frozen=True)
class Runner:
    executor: Executor
    arguments: Sequence[str] = ()  # the config and its options as the user typed them, for messages

    def run(self, targets: Sequence[Artifact], redo: Sequence[Artifact] = ()) -> None:
        """Build what the targets need, and put back what was lost or damaged on the way to them."""
        plan = _refreshed(check(targets))
        if not redo and not pending(plan, targets):
            return
        with lease(plan[0].work, (artifact.name for artifact in plan)):
            for artifact in redo:
                artifact.discard(range(len(artifact.parts)))
            quick = self._bring_up_to_date(plan, targets, redo)
        if quick:
            log.info("In under a second each: %s", ", ".join(dict.fromkeys(one.stage for one in quick)))

    def read(self, targets: Sequence[Artifact], reader: Callable[[], Result]) -> Result:
        """Build the targets and call the reader, repairing any file that it finds damaged."""
        for _ in range(MAX_REPAIRS):
            self.run(targets)
            try:
                return reader()
            except (Damaged, Replaced) as error:
                log.warning("%s Making it again.", error)
                _refreshed(with_ancestors(targets))
        raise UserError(f"Files keep changing or being damaged. {UNSTABLE}")

    def stage(self, artifacts: Sequence[Artifact], shard: Shard = Shard(), force: bool = False) -> None:  # noqa: B008
        """Build one stage, or a shard of it, from inputs that must be there already."""
        plan = check(artifacts)
        todo = list(artifacts) if force else [one for one in artifacts if not one.ready]
        if not todo:
            log.info("%s is up to date.", artifacts[0].stage)
            return
        self.require([one for artifact in todo for one in artifact.inputs if one not in artifacts])
        with lease(plan[0].work, (artifact.name for artifact in plan)):
            for artifact in todo if force else ():
                artifact.discard(shard.of(artifact))
            with self.advising(todo[0].stage):
                self._build(todo, shard, fresh=todo if force else (), noteworthy=0)

    @contextmanager
    def advising(self, stage: str) -> Iterator[None]:
        """Name the cure for a damaged file."""
        try:
            yield
        except (Damaged, Replaced) as error:
            raise UserError(f"{error} To make it again, run: {self.command('run', '--until', stage)}") from error

    def require(self, artifacts: Sequence[Artifact]) -> None:
        """Stop, naming the command to run first, unless these are ready."""
        for artifact in needed(artifacts):
            artifact.seal()  # its last two shards may have ended too close together to see each other
        if missing := in_order(needed(artifacts)):
            first = missing[0].stage
            last = missing[-1].stage
            lines = abridged([f"{one} is {describe(one)}." for one in missing if one.stage == first])
            lines.append(f"Run first: {self.command(first)}")
            if last != first:
                lines.append(f"Or run all that is missing: {self.command('run', '--until', last)}")
            raise UserError("\n".join(lines))

    def command(self, name: str, *options: str) -> str:
        return shlex.join(["sessvar", name, *self.arguments, *options])

    def _bring_up_to_date(
        self, plan: Sequence[Artifact], targets: Sequence[Artifact], fresh: Sequence[Artifact]
    ) -> list[Artifact]:
        """A stage at a time, with a new look at the disk before each. Returns what was too quick to log."""
        quick = []
        setbacks: Counter[str] = Counter()
        while todo := pending(_refreshed(plan), targets):
            same_stage = [artifact for artifact in todo if artifact.stage == todo[0].stage]
            buildable = [artifact for artifact in same_stage if all(one.usable for one in artifact.inputs)]
            try:
                quick += self._build(buildable, Shard(), fresh, NOTEWORTHY)
                setbacks.update(f"{artifact.folder} keeps changing." for artifact in buildable if not artifact.ready)
            except (Damaged, Replaced) as error:
                log.warning("%s Making it again.", error)
                setbacks[str(error)] += 1
            for setback, times in setbacks.items():
                if times > MAX_REPAIRS:
                    raise UserError(f"{setback} {UNSTABLE}")
        return quick

    def _build(
        self, artifacts: Sequence[Artifact], shard: Shard, fresh: Sequence[Artifact], noteworthy: float
    ) -> list[Artifact]:
        """Log those that take `noteworthy` seconds or more, and return the others.

        Bad samples in one artifact do not stop the next, so that one message names them all.
        """
        failures: list[Problems] = []
        quick = []
        for artifact in artifacts:
            if failures and not all(one.usable for one in artifact.inputs):
                continue
            started = time.perf_counter()
            try:
                artifact.refresh()
                for one in artifact.inputs:
                    one.note_use()
                made = build(artifact, self.executor, shard, adopt=artifact not in fresh)
            except Problems as problems:
                failures.append(problems)
                continue
            seconds = time.perf_counter() - started
            total = len(artifact.parts)
            if seconds >= noteworthy:
                log.info("%s: %.1f s%s", artifact, seconds, f", {made} of {total} shards" if made < total else "")
            else:
                quick.append(artifact)
        if failures:
            raise Problems.together(failures)
        return quick


def check(targets: Sequence[Artifact]) -> list[Artifact]:
    """The targets and all before them, in pipeline order, once none of their recipes is impossible."""
    plan = in_order(with_ancestors(targets))
    if problems := [problem for artifact in plan for problem in artifact.problems()]:
        raise Problems(problems)
    return plan


def pending(plan: Sequence[Artifact], targets: Sequence[Artifact] = ()) -> list[Artifact]:
    """What is left to build, in order. Arrays that were dropped on purpose return only when something reads them."""
    wanted = [artifact for artifact in plan if not (artifact.dropped or artifact.optional) or artifact in targets]
    return in_order(needed(wanted, targets))


def _refreshed(plan: Sequence[Artifact]) -> Sequence[Artifact]:
    for artifact in plan:
        artifact.refresh()
    return plan
