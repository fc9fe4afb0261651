"""What state an artifact is in, and why."""

from collections.abc import Mapping, Sequence
from typing import Any

from sessvar_cli.config.syntax import show
from sessvar_cli.workspace.artifact import Artifact
from sessvar_cli.workspace.building import Trained
from sessvar_cli.workspace.manifest import manifests

LISTED = 12  # missing shards that are named


def describe(artifact: Artifact) -> str:
    """`done`, `partial` with what is missing, or `to do` with the reason."""
    if artifact.ready:
        return "done"
    if artifact.dropped:
        return "done, but its arrays were dropped"
    if artifact.manifest and not artifact.current:
        waiting = [one for one in artifact.inputs if not one.current]
        return f"to do: waits for {waiting[0].stage}" if waiting else "to do: an input was redone"
    if all(one.current for one in artifact.inputs):
        missing = [i for i in range(len(artifact.parts)) if not artifact.published(i)]
        if not missing:
            return "partial: only its manifest is missing"
        if len(missing) < len(artifact.parts) or artifact.current:
            return f"partial: {len(missing)} of {len(artifact.parts)} shards missing ({_numbers(missing)})"
        if isinstance(artifact, Trained) and (state := artifact.checkpoint()):
            return f"partial: {len(state['history'])} iterations done"
    return f"to do: {_reason(artifact)}"


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [f"{key} {show(old[key])} -> {show(new[key])}" for key in new if key in old and old[key] != new[key]]


def _reason(artifact: Artifact) -> str:
    """How it differs from the most similar finished artifact, the latest among equals."""
    reasons = [
        differences(other.settings, artifact.settings)
        + [f"the {name} changed" for name, digest in artifact.data.items() if other.data.get(name, digest) != digest]
        for other in reversed(manifests(artifact.work, artifact.stage).values())
        if other.label == artifact.label
    ]
    nearest = min(filter(None, reasons), key=len, default=["not run yet"])
    return ", ".join(nearest)


def _numbers(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers[:LISTED])) + (", ..." if len(numbers) > LISTED else "")
