"""Disk use, and what can be removed from a work folder. Only files that sessvar wrote are ever listed."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sessvar_cli.cluster import jobs
from sessvar_cli.errors import UserError
from sessvar_cli.stages.catalogue import STAGES
from sessvar_cli.workspace import files, leases
from sessvar_cli.workspace.artifact import DROPPED
from sessvar_cli.workspace.manifest import NAME, Manifest
from sessvar_cli.workspace.publish import TEMPORARY

FOLDERS = (*STAGES, "analyze")
KEY = re.compile(r"[0-9a-f]{20}")


class Usage(NamedTuple):
    stage: str
    artifacts: int
    size: int


class Removal(NamedTuple):
    place: Path
    reason: str
    files: Sequence[Path]
    keeps_manifest: bool = False


def size(paths: Collection[Path]) -> int:
    """Bytes, counting once the files that artifacts share."""
    sizes = {}
    for path in paths:
        with suppress(FileNotFoundError):
            stat = path.lstat()
            sizes[stat.st_ino] = stat.st_size
    return sum(sizes.values())


def usage(work: Path) -> Iterator[Usage]:
    for stage in FOLDERS:
        if folders := _artifacts(work, stage):
            yield Usage(stage, len(folders), size([path for folder in folders for path in folder.iterdir()]))


def plan(work: Path, keep: Collection[str] | None, drop_features: bool) -> list[Removal]:
    """Abandoned temporary files; the artifacts outside `keep`, if that is given; and the features, if asked."""
    busy, expired = leases.survey(work)
    for job, _ in jobs.queued(work):
        busy.update(job.artifacts, job.reads)
    folders = [folder for stage in FOLDERS for folder in _artifacts(work, stage)]
    removals = [Removal(path, "lease of a dead job", [path]) for path in expired]
    for folder in (work, work / leases.FOLDER, *folders):
        removals += [Removal(path, "abandoned temporary file", [path]) for path in _abandoned(folder)]
    for folder in folders:
        name = folder.relative_to(work).as_posix()
        if name in busy:
            continue
        try:
            manifest = Manifest.read(folder)
        except UserError:  # of a newer sessvar
            continue
        if keep is not None and name not in keep:
            records = [path for path in (folder / NAME, folder / DROPPED) if manifest and path.exists()]
            removals.append(Removal(folder, "needed by no named config", [*records, *_arrays(folder, manifest)]))
        elif drop_features and manifest and manifest.stage == "extract":
            arrays = _arrays(folder, manifest)
            removals.append(Removal(folder, "features, made again when needed", arrays, keeps_manifest=True))
    return [removal for removal in removals if removal.files]


def remove(removal: Removal) -> None:
    if removal.keeps_manifest:
        (removal.place / DROPPED).touch()
    for path in removal.files:
        path.unlink(missing_ok=True)
    with suppress(OSError):  # only an empty folder goes
        removal.place.rmdir()


def _artifacts(work: Path, stage: str) -> list[Path]:
    folders = (path for path in work.glob(f"{stage}/*") if path.is_dir() and not path.is_symlink())
    return sorted(folder for folder in folders if KEY.fullmatch(folder.name))


def _abandoned(folder: Path) -> Iterator[Path]:
    """The temporary files whose writers have died."""
    for path in folder.glob(".*.tmp"):
        writer = TEMPORARY.fullmatch(path.name)
        with suppress(FileNotFoundError):  # it was published just now
            if writer and not leases.alive(writer["host"], int(writer["pid"]), path):
                yield path


def _arrays(folder: Path, manifest: Manifest | None) -> list[Path]:
    """The files that the manifest lists; without one, those whose header is ours."""

    def ours(path: Path) -> bool:
        if manifest:
            return path.stem in manifest.parts
        try:
            return "lineage" in files.read_header(path)
        except UserError:
            return False

    return [path for path in sorted(folder.glob("*.h5")) if ours(path)]
