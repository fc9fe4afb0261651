"""Every config key, with its default. The defaults are the paper's."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from sessvar_cli.config.score_keys import Cohort, Evaluation, Fusion
from sessvar_cli.config.slurm_keys import Slurm
from sessvar_cli.config.values import AutoRank, Count, Iterations, Lower, Name, Names, Positive, Rank, Section, Whole

MAX_FACE_VALUES = 4_000_000
NETWORKS = ("ovp", "gap", "fcn", "xvector", "dvector")
SYSTEMS = ("gmm", "mrh", "isv", "jfa", "ivector", "plda", *NETWORKS, "fusion")


class Face(Section):
    height: Annotated[Count, Field(le=256)] = 80
    width: Annotated[Count, Field(le=256)] = 64
    eye_row: float = 16.0
    eye_distance: Positive = 33.0
    antialias: bool = False
    tan_triggs: bool = True


class Features(Section):
    block_size: Annotated[Count, Field(ge=2, le=64)] = 12
    n_dct: Annotated[Count, Field(le=256)] = 44
    step: Annotated[Count, Field(le=64)] = 1
    position: Annotated[float, Field(ge=0)] = 0.0


class Audio(Section):
    bands: Annotated[Count, Field(ge=4, le=100)] = 64
    cepstra: Count = 20
    deltas: bool = True
    voice_detection: bool = True
    mean_norm: bool = True


class Degrade(Section):
    snr: Annotated[float, Field(ge=-30, le=100)] | None = None
    reverb: Annotated[Positive, Field(le=10)] | None = None


class Net(Section):
    width: Annotated[Count, Field(le=256)] = 16
    blocks: Annotated[Count, Field(le=16)] = 1
    latent: Annotated[Count, Field(ge=2, le=16)] = 2
    orthogonality: Annotated[float, Field(ge=0)] = 1.0
    frames: Annotated[Count, Field(ge=16, le=2000)] = 100
    epochs: Iterations = 20
    batch: Annotated[Count, Field(ge=2, le=4096)] = 32
    learning_rate: Positive = 0.005
    scoring: Annotated[Literal["cosine", "plda"], Lower] = "cosine"
    device: Annotated[str, Field(pattern=r"^(cpu|mps|cuda(:\d+)?)$"), Lower] = "cpu"


class Train(Section):
    people: Annotated[Count, Field(ge=2)] | None = None


class Ubm(Section):
    components: Annotated[Count, Field(le=8192)] = 512
    vectors: Count | None = 1_000_000
    subset: Annotated[str, Lower] | None = None
    kmeans_iterations: Iterations = 10
    iterations: Iterations = 25
    variance_floor: Positive = 5e-4


class Isv(Section):
    n_x: AutoRank = 40
    iterations: Iterations = 10
    passes: Iterations = 1


class Jfa(Isv):
    n_y: AutoRank = 10
    learn_d: bool = True


class Ivector(Section):
    dimensions: AutoRank = "auto"
    iterations: Iterations = 10


class Backend(Section):
    lda: Rank | None = None
    wccn: bool = True
    shrinkage: Annotated[float, Field(ge=0, le=1)] = 0.1


class Imports(Section):
    ubm: Path | None = None
    isv: Path | None = None
    jfa: Path | None = None


class Settings(Section):
    """The keys in which the systems of one config may differ."""

    seed: Whole = 0
    face: Face = Face()
    features: Features = Features()
    audio: Audio = Audio()
    train: Train = Train()
    ubm: Ubm = Ubm()
    relevance: Positive = 4.0
    isv: Isv = Isv()
    jfa: Jfa = Jfa()
    ivector: Ivector = Ivector()
    net: Net = Net()
    backend: Backend = Backend()
    scoring: Annotated[Literal["linear", "exact", "exact-shared"], Lower] = "linear"

    @model_validator(mode="after")
    def _sizes_fit(self) -> "Settings":
        size, kept = self.features.block_size, self.features.n_dct
        if size > min(self.face.height, self.face.width):
            raise ValueError(f"features.block_size {size} is larger than the face. Lower it")
        if kept >= size**2:
            raise ValueError(f"features.n_dct is {kept}, but blocks of {size}x{size} have {size**2 - 1}. Lower it")
        if self.face.height * self.face.width * kept > MAX_FACE_VALUES * self.features.step**2:
            raise ValueError(f"a face's pixels times features.n_dct exceed {MAX_FACE_VALUES:,}, the limit. Lower one")
        if self.audio.cepstra > self.audio.bands:
            raise ValueError(f"audio.cepstra is {self.audio.cepstra}, more than audio.bands. Lower it")
        return self

    def keys(self, *names: str) -> dict[str, Any]:
        """The named keys and sections, as dotted keys with their values."""
        everything = flatten(self.model_dump(mode="json", include={name.split(".")[0] for name in names}))
        return {key: value for key, value in everything.items() if key in names or key.split(".")[0] in names}


class Config(Settings):
    data: Path | None = None
    protocol: Path | None = None
    database: Name | None = None
    annotations: Path | None = None
    work: Path = Path("work")
    modality: Annotated[Literal["face", "speech", "features"], Lower] = "face"
    cropped: bool = False
    skip_unreadable: bool = False
    degrade: Degrade = Degrade()
    systems: Annotated[Names, Field(min_length=1)] = ("gmm", "mrh", "isv", "jfa")
    variants: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    fusion: Fusion = Fusion()
    norm: Annotated[Literal["none", "z", "t", "zt", "s", "as"], Lower] = "zt"
    cohort: Cohort = Cohort()
    calibrate: bool = False
    evaluation: Evaluation = Evaluation()
    imports: Imports = Imports()
    slurm: Slurm = Slurm()

    @property
    def needs_eyes(self) -> bool:
        return self.modality == "face" and not self.cropped


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"isv": {"n_x": 40}} to {"isv.n_x": 40}"""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
