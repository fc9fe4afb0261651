"""The section on Slurm."""

from typing import Annotated

from pydantic import Field

from sessvar_cli.config.values import (
    Count,
    Name,
    Section,
)

Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.,:-]+$")]


class Resources(Section):
    partition: Word | None = None
    account: Word | None = None
    time: Word | None = None
    memory: Word | None = None
    cores: Count | None = None
    gres: Word | None = None
    tasks: Annotated[Count, Field(le=1000)] | None = None


class Slurm(Resources):
    stages: dict[Name, Resources] = Field(default_factory=dict)
