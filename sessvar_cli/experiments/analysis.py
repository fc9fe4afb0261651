"""What the session subspace removes, for one config or over a grid: section 6 and Figure 6."""

from collections.abc import Sequence

from sessvar_cli.evaluation.folds import averaged
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.experiments import sweep
from sessvar_cli.experiments.sweep import Case
from sessvar_cli.stages.runner import Runner
from sessvar_cli.stages.scatter import Analyze


def artifacts(cases: Sequence[Case]) -> dict[Case, list[Analyze]]:
    """One for each fold, of the cases that have a session subspace."""
    found: dict[Case, list[Analyze]] = {}
    for case in cases:
        if case.experiment and case.evaluation:
            for fold in case.experiment.folds.values() or [case.experiment]:
                if analysis := fold.analysis(case.system):
                    found.setdefault(case, []).append(analysis)
    return found


def run(cases: Sequence[Case], runner: Runner) -> list[Row]:
    """The cases' rows, with the ratios of those that have them."""
    rows = sweep.run(cases, runner)
    analyses = artifacts(cases)

    def read() -> dict[Case, Row]:
        return {case: averaged([fold.ratios() for fold in folds]) for case, folds in analyses.items()}

    ratios = runner.read([fold for folds in analyses.values() for fold in folds], read)
    return [row | ratios.get(case, {}) for case, row in zip(cases, rows, strict=True)]
