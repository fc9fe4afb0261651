"""Looking inside an experiment's error rates: by condition, and one system against another."""

from sessvar_cli.errors import UserError, suggest
from sessvar_cli.evaluation import summary
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.stages.evaluating import Evaluate


def columns(experiment: Experiment) -> dict[str, int]:
    """The probes' extra columns, each with its number of values."""
    probes = [probe for group in experiment.data.protocol.groups.values() for probe in group.probes]
    names = sorted({name for probe in probes for name in probe.extra})
    return {name: len({probe.extra.get(name, "") for probe in probes}) for name in names}


def by_condition(experiment: Experiment, column: str) -> list[Row]:
    """For each system with the configured normalisation, in eval or, without one, in dev."""
    if column not in (known := columns(experiment)):
        raise UserError(
            f"The probe lists have no column '{column}'. " + (suggest(column, known) if known else "Add it.")
        )
    name, norm = experiment.data.protocol.reported, experiment.config.norm
    values = [probe.extra.get(column, "") for probe in experiment.data.protocol.groups[name].probes]
    return [
        {"system": evaluation.label, "norm": norm, "group": name, "column": column} | row
        for evaluation in experiment.evaluations
        for row in summary.by_condition(evaluation.trials(norm, name), values, evaluation.rows()[-1]["threshold"])
    ]


def compare(first: Evaluate, second: Evaluate) -> Row:
    """With the configured normalisation."""
    norm = first.parts[-1]
    return summary.compare(first.rows()[-1], second.rows()[-1], first.resampled(norm) - second.resampled(norm))
