"""The section on Slurm."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from sessvar_cli.config.syntax import show
from sessvar_cli.config.values import Count, Name, Section


def _long_option(name: Any) -> Any:
    """Let `--mail-type` and `mail_type` stand for `mail-type`."""
    return name.lstrip("-").replace("_", "-") if isinstance(name, str) else name


def _text(value: Any) -> Any:
    return show(value) if isinstance(value, bool | int | float) else value


Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.,:-]+$")]
OptionName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]+$"), BeforeValidator(_long_option)]
OptionValue = Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_text)]


class Resources(Section):
    partition: Word | None = None
    account: Word | None = None
    time: Word | None = None
    memory: Word | None = None
    cores: Count | None = None
    gres: Word | None = None
    tasks: Annotated[Count, Field(le=1000)] | None = None
    options: dict[OptionName, OptionValue | None] = Field(default_factory=dict)


class Slurm(Resources):
    stages: dict[Name, Resources] = Field(default_factory=dict)

    def of_stage(self, stage: str) -> Resources:
        """The stage's own keys, over those for all stages."""
        own = self.stages.get(stage, Resources())
        keys = self.model_dump(exclude={"stages"}) | own.model_dump(exclude_none=True)
        return Resources.model_validate(keys | {"options": self.options | own.options})
