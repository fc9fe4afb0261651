"""Model files from their makers, pinned by hash: from the folder SESSVAR_MODELS, or else downloaded once."""

import bz2
import hashlib
import logging
import os
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from sessvar_cli.errors import UserError, require
from sessvar_cli.workspace.publish import publishing

log = logging.getLogger(__name__)
FOLDER_VARIABLE = "SESSVAR_MODELS"
TIMEOUT = 30  # seconds of silence from a server


@dataclass(frozen=True)
class ModelFile(ABC):
    name: str
    sha256: str

    def path(self) -> Path:
        """Where the checked file is, after a download if need be. UserError says how to get it by hand."""
        folder = os.environ.get(FOLDER_VARIABLE)
        if folder and (own := Path(folder).expanduser() / self.name).is_file():
            if not self._matches(own):
                raise UserError(f"{own} is damaged, or is another model: its SHA-256 differs. {self._by_hand()}")
            return own
        if (cached := self._cached()) and self._matches(cached):
            return cached
        log.info("Downloading %s", self.name)
        try:
            return self._download()
        except UserError:
            raise
        except Exception as error:  # each HTTP library has errors of its own
            missing = f"is not in {folder} and " if folder else ""
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise UserError(f"{self.name} {missing}could not be downloaded ({reason}).\n{self._by_hand()}") from error

    @abstractmethod
    def _cached(self) -> Path | None:
        """An earlier download, found without a connection."""

    @abstractmethod
    def _download(self) -> Path:
        """Fetch and check the file. It appears whole or not at all, so jobs may race."""

    @abstractmethod
    def _source(self) -> str:
        """How a person gets the file."""

    def _by_hand(self) -> str:
        return f"{self._source()}, save it as {self.name} in a folder, and set {FOLDER_VARIABLE} to that folder."

    def _matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256

    def _check(self, download: Path) -> None:
        if not self._matches(download):
            raise ValueError(f"what arrived does not have the SHA-256 {self.sha256}")


@dataclass(frozen=True)
class HubFile(ModelFile):
    """On the Hugging Face Hub. It is kept in the Hub's own cache."""

    repository: str

    def _cached(self) -> Path | None:
        require("huggingface_hub", "pretrained")
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.repository, self.name)
        return Path(found) if isinstance(found, str) else None

    def _download(self) -> Path:
        from huggingface_hub import hf_hub_download

        cached = self._cached()
        damaged = cached is not None and not self._matches(cached)
        path = Path(hf_hub_download(self.repository, self.name, force_download=damaged))
        self._check(path)
        return path

    def _source(self) -> str:
        return f"Fetch https://huggingface.co/{self.repository}/resolve/main/{self.name}"


@dataclass(frozen=True)
class Bzip2File(ModelFile):
    """Compressed, at a web address. It is kept in the user's cache."""

    url: str

    @property
    def _place(self) -> Path:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sessvar" / self.name

    def _cached(self) -> Path | None:
        return self._place if self._place.is_file() else None

    def _download(self) -> Path:
        from urllib.request import urlopen

        with publishing(self._place) as temporary:
            with urlopen(self.url, timeout=TIMEOUT) as response, temporary.open("wb") as file:
                shutil.copyfileobj(bz2.BZ2File(response), file)
            self._check(temporary)
        return self._place

    def _source(self) -> str:
        return f"Fetch {self.url}, unpack it with bunzip2"


NETWORKS = {
    "sface": HubFile(
        name="face_recognition_sface_2021dec.onnx",
        sha256="0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
        repository="opencv/face_recognition_sface",
    ),
    "wespeaker": HubFile(
        name="voxceleb_resnet34_LM.onnx",
        sha256="7bb2f06e9df17cdf1ef14ee8a15ab08ed28e8d0ef5054ee135741560df2ec068",
        repository="Wespeaker/wespeaker-voxceleb-resnet34-LM",
    ),
}
LANDMARKS = Bzip2File(
    name="shape_predictor_5_face_landmarks.dat",
    sha256="c4b1e9804792707d3a405c2c16a80a20269e6675021f64a41d30fffafbc41888",
    url="https://raw.githubusercontent.com/davisking/dlib-models/fd81b6308a6a73d4ce08859eb2f4b628a21e27a2/"
    "shape_predictor_5_face_landmarks.dat.bz2",
)
