"""The sections on recordings."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from sessvar_cli.config.values import Count, Positive, Section, Whole


def _hertz(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


class Audio(Section):
    rate: Annotated[Literal[8000, 16000] | None, BeforeValidator(_hertz)] = None
    bands: Annotated[Count, Field(ge=4, le=100)] = 64
    cepstra: Count = 20
    deltas: bool = True
    voice_detection: bool = True
    drop_tones: bool = True
    mean_norm: bool = True


class Augment(Section):
    copies: Annotated[Whole, Field(le=30)] = 0


class Degrade(Section):
    snr: Annotated[float, Field(ge=-30, le=100)] | None = None
    reverb: Annotated[Positive, Field(le=10)] | None = None
    telephone: bool = False
