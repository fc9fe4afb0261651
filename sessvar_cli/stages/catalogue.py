"""The stages in pipeline order. Imports nothing heavy, so that --help is instant."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sessvar_cli.workspace.artifact import Artifact


class Stage(NamedTuple):
    name: str
    summary: str
    example: str = ""
    sharded: bool = False  # whether its files can be made by separate jobs
    trains: str = ""  # the system to assume when none of the chosen ones has this stage


STAGES = {
    stage.name: stage
    for stage in (
        Stage("preprocess", "Crop and normalise faces, or decode speech.", sharded=True),
        Stage("extract", "Compute each sample's feature vectors.", "--set features.n_dct=27", sharded=True),
        Stage("train-ubm", "Train the universal background model.", "--set ubm.components=256", trains="gmm"),
        Stage("stats", "Compute each sample's statistics against the UBM.", "--shard 0/4", True, trains="gmm"),
        Stage("train-isv", "Train ISV's session subspace U.", "--set isv.n_x=80", trains="isv"),
        Stage("train-jfa", "Train JFA's V, U and D.", "--set jfa.n_y=20", trains="jfa"),
        Stage("train-ivector", "Train total variability and its back end.", "--set backend.lda=30", trains="plda"),
        Stage("train-net", "Train an embedding network and its back end.", "--system ovp --device cuda", trains="ovp"),
        Stage("embed", "Compute or import each sample's embedding.", "--system ovp", sharded=True, trains="ovp"),
        Stage("enroll", "Make the client and T-norm models.", "--system isv", sharded=True),
        Stage("score", "Score the trials and the cohorts.", "--set scoring=exact", sharded=True),
        Stage("znorm", "Normalise the scores: Z, T, ZT, S or adaptive S.", "--set norm=z"),
        Stage("calibrate", "Fuse and calibrate scores, with weights from dev.", "--set calibrate=true"),
        Stage("evaluate", "Print dev's EER, and eval's HTER at dev's threshold.", "--json"),
    )
}


def position(stage: str) -> int:
    """Artifacts outside the pipeline, such as analyses, come last."""
    return list(STAGES).index(stage) if stage in STAGES else len(STAGES)


def in_order(artifacts: Iterable["Artifact"]) -> list["Artifact"]:
    """By stage, training samples first. Within a stage, an artifact stays after its inputs."""
    return sorted(artifacts, key=lambda artifact: (position(artifact.stage), artifact.label == "test", artifact.late))
