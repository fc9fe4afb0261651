"""The config keys that systems share, with their defaults. Each system declares its own beside its code."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, create_model, model_validator

from sessvar_cli import registry
from sessvar_cli.config.score_keys import Cohort, Evaluation, Fusion
from sessvar_cli.config.slurm_keys import Slurm
from sessvar_cli.config.speech_keys import Audio, Augment, Degrade
from sessvar_cli.config.values import Count, Iterations, Lower, Name, Names, Positive, Rank, Section, Whole

FUSION = "fusion"  # the one system that is made of other systems' scores
MAX_FACE_VALUES = 4_000_000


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


class Train(Section):
    people: Annotated[Count, Field(ge=2)] | None = None


class Ubm(Section):
    components: Annotated[Count, Field(le=8192)] = 512
    vectors: Count | None = 1_000_000
    subset: Annotated[str, Lower] | None = None
    kmeans_iterations: Iterations = 10
    iterations: Iterations = 25
    thinning: bool = True
    variance_floor: Positive = 5e-4


class Backend(Section):
    lda: Rank | None = None
    wccn: bool = True
    shrinkage: Annotated[float, Field(ge=0, le=1)] = 0.1
    scoring: Annotated[Literal["plain", "distance", "cosine", "plda"], Lower] = "plain"


class Imports(Section):
    ubm: Path | None = None
    isv: Path | None = None
    jfa: Path | None = None


Norm = Annotated[Literal["none", "z", "t", "zt", "s", "as"], Lower]


class Settings(Section):
    """The keys in which the systems of one config may differ: these, and the section that each system declares."""

    model_config = ConfigDict(extra="allow")

    seed: Whole = 0
    front_end: Name | None = None
    face: Face = Face()
    features: Features = Features()
    audio: Audio = Audio()
    augment: Augment = Augment()
    train: Train = Train()
    ubm: Ubm = Ubm()
    relevance: Positive = 4.0
    backend: Backend = Backend()
    scoring: Annotated[Literal["linear", "exact", "exact-shared"], Lower] = "linear"
    norm: Norm = "zt"
    fusion: Fusion = Fusion()

    @model_validator(mode="after")
    def _declared_sections(self) -> "Settings":
        given = self.model_extra or {}
        self.__pydantic_extra__ = dict(declared_sections(frozenset(given)).model_validate(given))
        return self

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

    def section(self, name: str) -> Any:
        """A declared section. That of a plug-in has its defaults where the config leaves it out."""
        sections = self.model_extra or {}
        return sections[name] if name in sections else getattr(declared_sections(frozenset([name]))(), name, None)

    def keys(self, *names: str) -> dict[str, Any]:
        """The named keys and sections, as dotted keys with their values."""
        everything = flatten(self.model_dump(mode="json", include={name.split(".")[0] for name in names}))
        return {key: value for key, value in everything.items() if key in names or key.split(".")[0] in names}


class Config(Settings):
    data: Path | None = None
    protocol: Path | None = None
    database: Name | None = None
    fold: Count | None = None
    annotations: Path | None = None
    work: Path = Path("work")
    modality: Annotated[Literal[*registry.MODALITIES], Lower] = "face"  # type: ignore[valid-type]
    cropped: bool = False
    skip_unreadable: bool = False
    degrade: Degrade = Degrade()
    systems: Annotated[Names, Field(min_length=1)] = ("gmm", "mrh", "isv", "jfa")
    variants: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    cohort: Cohort = Cohort()
    calibrate: bool = False
    evaluation: Evaluation = Evaluation()
    imports: Imports = Imports()
    slurm: Slurm = Slurm()

    @property
    def needs_eyes(self) -> bool:
        return self.reads_samples and registry.modality(self.modality).needs_marks(self)

    @property
    def reads_samples(self) -> bool:
        """Whether any system in use opens the samples' files."""
        return any(registry.SYSTEMS[self.kind(name)].opens_samples() for name in self.in_use())

    def kind(self, name: str) -> str:
        """The system that a name stands for: a variant's, or else the name itself."""
        return str(self.variants[name].get("system", "")).lower() if name in self.variants else name

    def members(self, name: str) -> Sequence[str]:
        """What a fusion fuses; any other system stands alone."""
        if self.kind(name) != FUSION:
            return [name]
        own = self.variants.get(name, {}).get("fusion")
        return (Fusion.model_validate(own) if own else self.fusion).systems

    def in_use(self) -> list[str]:
        """The systems that are run, with each fusion replaced by its members."""
        return list(dict.fromkeys(member for name in self.systems for member in self.members(name)))


@cache
def declared_sections(given: frozenset[str]) -> type[Section]:
    """A model of the sections of our own systems, and of the plug-ins among `given`. No other plug-in is loaded."""
    sections: dict[str, Any] = {}
    for table in (registry.FRONT_ENDS, registry.SYSTEMS):
        for name in (*table.built_in, *(name for name in sorted(given - sections.keys()) if name in table)):
            if options := table[name].Options:
                sections[getattr(table[name], "section", None) or name] = options, options()
    return create_model("Sections", __base__=Section, **sections)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"isv": {"n_x": 40}} to {"isv.n_x": 40}"""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
