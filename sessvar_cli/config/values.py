"""The kinds of value that config keys take, and the base of every section."""

from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, RootModel


def _whole(value: Any) -> Any:
    """Let 1e6 stand for an integer."""
    try:
        number = Decimal(value) if isinstance(value, str) else None
    except InvalidOperation:
        return value
    return int(number) if number and number.is_finite() and number.adjusted() < 19 and number == int(number) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    """Let `gmm, isv` stand for a list."""
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


Lower = BeforeValidator(_lower)
Whole = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
Iterations = Annotated[Count, Field(le=1000)]
Rank = Annotated[Count, Field(le=1024)]
AutoRank = Annotated[Rank | Literal["auto"], Lower]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=40), Lower]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Location(RootModel[Path | None]):
    """A section that is just a path."""

    root: Path | None = None
