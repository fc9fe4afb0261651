"""The sections on normalising, fusing and evaluating scores."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sessvar_cli.config.values import Count, Names, Positive, Section, Share


def _share_or_count(value: float) -> float:
    if value > 1 and not value.is_integer():
        raise ValueError("give a share of at most 1, or a whole number")
    return value


def _several(value: Any) -> Any:
    """Let one value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


Several = BeforeValidator(_several)
Costs = Annotated[tuple[Positive, ...], Several, Field(min_length=1)]


class Cohort(Section):
    from_other_group: bool = False
    top: Annotated[Positive, AfterValidator(_share_or_count)] = 0.5


class Fusion(Section):
    systems: Names = ()


class Evaluation(Section):
    far: Share = 0.001
    fpir: Share = 0.01
    prior: Annotated[tuple[Share, ...], Several, Field(min_length=1)] = (0.01, 0.05)
    miss_cost: Costs = (1.0,)
    false_alarm_cost: Costs = (1.0,)
    resamples: Annotated[Count, Field(ge=100, le=100_000)] = 1000

    @model_validator(mode="after")
    def _costs_pair_with_priors(self) -> "Evaluation":
        if {len(self.miss_cost), len(self.false_alarm_cost)} - {1, len(self.prior)}:
            raise ValueError("miss_cost and false_alarm_cost each take one value, or one for each prior")
        return self
