"""The sections on normalising, fusing and evaluating scores."""

from typing import Annotated

from pydantic import Field

from sessvar_cli.config.values import (
    Count,
    Names,
    Section,
    Share,
)


class Cohort(Section):
    from_other_group: bool = False
    top: Share = 0.5


class Fusion(Section):
    systems: Names = ()


class Evaluation(Section):
    far: Share = 0.001
    prior: Share = 0.01
    resamples: Annotated[Count, Field(ge=100, le=100_000)] = 1000
