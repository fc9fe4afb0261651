"""The system `pretrained`: any ONNX face or speaker network."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from sessvar_cli.arrays import Arrays
from sessvar_cli.config.values import Lower, Section, Share
from sessvar_cli.errors import Changed, UserError, require, suggest
from sessvar_cli.formats.onnx_network import OnnxNetwork
from sessvar_cli.frontend import filterbanks
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.modalities.face import chips, detector
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.systems.conventions import CONVENTIONS, Convention, FaceChip, Samples
from sessvar_cli.systems.embedding import EmbeddingSystem
from sessvar_cli.systems.steps import Census, Given, Step, TrainingData
from sessvar_cli.workspace import digests, downloads

LAYOUT_CROPS = 120  # enough for a steady median


class PretrainedOptions(Section):
    model: Literal[*downloads.NETWORKS] | Path | None = Field(None, union_mode="left_to_right")  # type: ignore[valid-type]
    input: Annotated[Literal[*CONVENTIONS] | None, Lower] = None  # type: ignore[valid-type]
    output: str | None = None
    align: Annotated[Literal["eyes", "landmarks"], Lower] = "eyes"
    mirror: bool = True
    brighten: bool = False
    trim: bool = False
    eyes: tuple[Share, Share, Share, Share] | None = None

    @field_validator("model", mode="before")
    @classmethod
    def _named_in_any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) and value.lower() in downloads.NETWORKS else value

    @field_validator("eyes")
    @classmethod
    def _right_eye_first(cls, eyes: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if eyes and eyes[0] >= eyes[2]:
            raise ValueError("the person's right eye comes first, and lies further left in the image")
        return eyes

    def convention(self) -> str:
        """A named model implies its own, which has the same name."""
        if self.model is None:
            names = " or ".join(downloads.NETWORKS)
            raise UserError(f"The system 'pretrained' needs a network. Set pretrained.model to {names}, or to a file.")
        if isinstance(self.model, str) and self.input not in (None, self.model):
            raise UserError(f"The model {self.model} has its own input, not '{self.input}'. Remove pretrained.input.")
        return self.model if isinstance(self.model, str) else self.input or ""


class Pretrained(EmbeddingSystem):
    Options = PretrainedOptions
    reads = "samples"

    @property
    def encoder(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("network", "layout") if self._cropped and not self.options.eyes else ("network",)

    def needs(self, census: Census) -> dict[str, Step]:
        steps: dict[str, Step] = {"network": ImportNetwork(self)}
        if "layout" in self.encoder:
            steps["layout"] = FindLayout(census)
        return steps | super().needs(census)

    @property
    def convention(self) -> Convention:
        return CONVENTIONS[self.options.convention()]

    @cached_property
    def size(self) -> int:
        return len(self._network(self.convention.example()))

    def represent(self, decoded: Any, sample: Sample) -> Arrays:
        marks = sample.marks
        if self._cropped:
            marks = chips.eyes_in(decoded, self.options.eyes or self.trained["layout"]["eyes"])
        if isinstance(self.convention, Samples):
            audio = self.config.audio
            decoded = (decoded.without_tones() if audio.drop_tones else decoded).wide(audio.rate)
            decoded = filterbanks.without_pauses(decoded) if self.options.trim else decoded
        embeddings = np.array([self._network(view) for view in self.convention.views(decoded, marks, self.options)])
        return {"embeddings": embeddings.mean(0, dtype=np.float32), "lengths": np.array(1, np.int64)}

    def require(self) -> None:
        require("onnxruntime", "pretrained")
        if isinstance(self.convention, FaceChip) and self.options.align == "landmarks":
            try:
                detector.require_detector()
            except UserError as error:
                raise UserError(f"{error}\nOr do without landmarks: --set pretrained.align=eyes") from error

    def encoding_keys(self) -> Keys:
        keys: Keys = {"pretrained.input": self.options.convention()} | self.config.keys("pretrained.output")
        if isinstance(self.convention, FaceChip):
            keys |= self.config.keys("cropped", "pretrained.align", "pretrained.mirror", "pretrained.brighten")
        else:
            keys |= self.config.keys("audio.rate", "audio.drop_tones", "pretrained.trim")
        return keys | (self.config.keys("pretrained.eyes") if self._cropped else {})

    @property
    def _cropped(self) -> bool:
        return self.config.cropped and isinstance(self.convention, FaceChip)

    @cached_property
    def _network(self) -> OnnxNetwork:
        content = self.trained["network"]["onnx"].tobytes()
        return OnnxNetwork(content, self.options.output, self.config.section("net").device)


class ImportNetwork(Given):
    """Keeps the file's bytes, so that workers and packed models need no other copy."""

    stage = "embed"

    def __init__(self, system: Pretrained) -> None:
        self.model = system.options.model
        self.input = system.options.convention()
        self.output = system.options.output
        self.modality = system.config.modality
        if isinstance(self.model, str):
            self.digest = downloads.NETWORKS[self.model].sha256
        elif self.model.is_file():
            self.digest = digests.of_sources([str(self.model)], system.config.work)[str(self.model)][0]
        else:
            hint = suggest(self.model.name, downloads.NETWORKS)
            raise UserError(f"pretrained.model: {self.model} is neither a file nor a named model. {hint}")
        if not self.input or CONVENTIONS[self.input].modality != self.modality:
            fitting = ", ".join(name for name, one in CONVENTIONS.items() if one.modality == self.modality)
            raise UserError(
                f"pretrained.input must say what {self.model} takes. For the modality {self.modality}, "
                f"choose from: {fitting or 'none'}."
            )
        super().__init__("pretrained.model", "network", self.digest)
        self.keys |= {"pretrained.input": self.input, "pretrained.output": self.output}

    def require(self) -> None:
        """Downloads happen here, before any job is sent to a node that may have no connection."""
        self._checked()

    def read(self) -> Arrays:
        return {"onnx": np.frombuffer(self._checked(), np.uint8)}

    def _checked(self) -> bytes:
        require("onnxruntime", "pretrained")
        named = isinstance(self.model, str)
        content = (downloads.NETWORKS[self.model].path() if named else self.model).read_bytes()
        if (hashlib.sha256(content).hexdigest() if named else digests.of_bytes(content)) != self.digest:
            raise Changed(self.model)
        convention = CONVENTIONS[self.input]
        try:
            network = OnnxNetwork(content, self.output)
            if not network.takes(convention.shape):
                fitting = ", ".join(name for name, other in CONVENTIONS.items() if network.takes(other.shape))
                raise ValueError(
                    f"its input '{network.input}' has the shape {_shape(network.shape)}, and pretrained.input="
                    f"{self.input} gives {_shape(['N', *convention.shape])}. It would fit: {fitting or 'none'}"
                )
            network(convention.example())
        except ValueError as error:
            raise UserError(f"Cannot use {self.model}: {error}.") from error
        return content


class FindLayout(Step):
    """Where the eyes lie in a set of crops: in the training images or, without any, in dev's enrolment images."""

    stage = "embed"
    reads = "samples"
    shared = True

    def __init__(self, census: Census) -> None:
        protocol = census.protocol
        samples = protocol.train[""] or [sample for model in protocol.groups["dev"].models for sample in model.samples]
        super().__init__("eyes of the crops", {}, [samples[:: -(-len(samples) // LAYOUT_CROPS)]])

    def require(self) -> None:
        detector.require_detector()

    def fit(self, data: TrainingData) -> Arrays:
        try:
            return {"eyes": detector.eyes_of_crops(data.decoded())}
        except ValueError as error:
            raise UserError(
                f"Cannot tell where the eyes lie in these crops: {error}. Give x and y of the right and the left eye "
                "as shares of the width and height, as in --set 'pretrained.eyes=[0.3, 0.4, 0.7, 0.4]'."
            ) from error


def _shape(sizes: list[Any]) -> str:
    return f"({', '.join(map(str, sizes))})"
