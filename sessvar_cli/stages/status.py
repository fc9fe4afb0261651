"""What state an artifact is in, and why."""

from collections.abc import Collection, Sequence

from sessvar_cli.config.syntax import show
from sessvar_cli.workspace.artifact import Artifact
from sessvar_cli.workspace.building import Trained
from sessvar_cli.workspace.manifest import Manifest, manifests, with_implied

LISTED = 12  # missing shards that are named


def describe(artifact: Artifact, own: Collection[str] = ()) -> str:
    """`done`, `partial` with what is missing, or `to do` with the reason.

    `own` names the artifacts of the config's last run, which the reason compares with.
    """
    if artifact.ready:
        return "done"
    if artifact.optional and not artifact.sizes:
        return "done, in memory when it is needed" if artifact.current else f"to do: {_reason(artifact, own)}"
    if artifact.dropped and not artifact.optional:
        return "done, but its arrays were dropped"
    waiting = [one for one in artifact.inputs if not one.current]
    if artifact.manifest and not artifact.current:
        return f"to do: waits for {waiting[0].stage}" if waiting else "to do: an input was redone"
    if not waiting:
        total = len(artifact.parts)
        missing = [index for index in range(total) if not artifact.published(index)]
        if not missing:
            return "partial: only its manifest is missing"
        if len(missing) < total or artifact.current:
            return f"partial: {len(missing)} of {total} shards missing ({_numbers(missing)})"
        if isinstance(artifact, Trained) and (state := artifact.checkpoint()):
            return f"partial: {len(state['history'])} of {artifact.steps} iterations done"
    return f"to do: {_reason(artifact, own)}"


def _reason(artifact: Artifact, own: Collection[str]) -> str:
    """How it differs from the nearest finished artifact: one of `own` if possible, and the latest among equals."""
    own_reasons: list[list[str]] = []
    other_reasons: list[list[str]] = []
    for folder, manifest in reversed(manifests(artifact.work, artifact.stage).items()):
        if manifest.label == artifact.label and (changes := _changes(manifest, artifact)):
            reasons = own_reasons if f"{artifact.stage}/{folder.name}" in own else other_reasons
            reasons.append(changes)
    nearest = min(own_reasons or other_reasons or [["not run yet"]], key=len)
    return ", ".join(nearest)


def _changes(old: Manifest, new: Artifact) -> list[str]:
    changes = []
    settings = with_implied(old.settings)
    for key, value in new.settings.items():
        if settings.get(key, value) != value:
            changes.append(f"{key} {show(settings[key])} -> {show(value)}")
    for name, digest in new.data.items():
        if old.data.get(name, digest) != digest:
            changes.append(f"the {name} changed")
    return changes


def _numbers(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers[:LISTED])) + (", ..." if len(numbers) > LISTED else "")
