"""What a report holds: the results of any scores, and what an experiment adds to them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sessvar_cli.config.syntax import Tree
from sessvar_cli.evaluation import conditions
from sessvar_cli.experiments import analysis, sweep
from sessvar_cli.experiments.breakdown import Evaluated, Findings
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.protocols import checks
from sessvar_cli.protocols.protocol import Protocol, Sample
from sessvar_cli.reporting import contact_sheet, page, plots, studies, tables
from sessvar_cli.reporting.outlines import Outline
from sessvar_cli.reporting.page import Plot, Section
from sessvar_cli.reporting.rendering import Table
from sessvar_cli.stages.runner import Runner
from sessvar_cli.workspace.building import Trained

MAX_CONDITIONS = 20  # values in a column that is still worth a table
WORST = 10  # errors of each kind, for each system and group
FACES = 24


def of_scores(findings: Findings, path: Path, given: Tree) -> Path:
    """`given` says what was evaluated. Returns the folder of the parts."""
    return page.write(path, "Score files", _sections(findings), given)


def of_experiment(experiment: Experiment, runner: Runner, path: Path, faces: bool) -> Path:
    config, findings = experiment.config, Findings.of(experiment)
    if faces:
        contact_sheet.require_faces(config)
    sections = runner.read(experiment.evaluations, lambda: [*_sections(findings), _training(experiment)])
    sections[0].tables.insert(0, _protocols(_folds(experiment)))
    sections.insert(-1, _sweeps(experiment, runner))
    if faces:
        sections.append(_faces(experiment, findings))
    title = config.database or (config.data or path).name
    return page.write(path, title, sections, config.model_dump(mode="json", exclude={"slurm"}))


def _sections(findings: Findings) -> list[Section]:
    rows = findings.rows()
    headline = tables.results(rows, tables.settings_note(rows))
    if len({row["norm"] for row in rows}) > 1:
        headline.insert(0, tables.normalisation(rows))
    details = list(tables.measures(rows, findings.options))
    if pairs := findings.comparisons():
        details.append(tables.comparisons(pairs))
    trials = findings.trials()
    for column, values in conditions.columns(trials).items():
        if 1 < values <= MAX_CONDITIONS and column not in ("start", "end"):
            details.append(tables.conditions(findings.by_condition(column)))
    if any(trials.probes.ids) and (errors := findings.worst_errors(WORST)):
        details.append(tables.worst_errors(errors))
    return [
        Section("Results", headline),
        Section("Curves", plots=list(_curves(findings))),
        Section("In detail", details),
    ]


def _curves(findings: Findings) -> Iterator[Plot]:
    systems = {system.label: _outlines(system, findings) for system in findings.systems}
    last = findings.systems[0].rows()[-1]
    norms = dict.fromkeys(system.rows()[-1]["norm"] for system in findings.systems)
    which = f"on {findings.reported}, norm {' or '.join(norms)}" + (", for each fold" if "folds" in last else "")

    def having(field: str) -> dict[str, list[Outline]]:
        return {name: own for name, own in systems.items() if all(getattr(one, field) is not None for one in own)}

    marks = "Marks are the points that the tables quote; one on the frame stands for a rate of 0 or 100%."
    yield Plot.of("det", f"DET curves {which}. {marks}", plots.det(systems))
    if findings.reported == "eval":
        yield Plot.of("epc", f"Expected performance {which}.", plots.epc(systems))
    if ranked := having("cmc"):
        yield Plot.of("cmc", f"Cumulative match characteristic {which}.", plots.cmc(ranked))
    if searched := having("open_set"):
        yield Plot.of("open set", f"Open-set identification {which}. {marks}", plots.open_set(searched))
    yield Plot.of("scores", f"Scores {which}.", plots.histograms(systems))
    if calibrated := having("ece"):
        yield Plot.of("tippett", f"Tippett plots {which}.", plots.tippett(calibrated))
        yield Plot.of("ece", f"Empirical cross-entropy {which}. At even odds it is Cllr.", plots.ece(calibrated))


def _outlines(system: Evaluated, findings: Findings) -> list[Outline]:
    llr = system.rows()[-1]["dev_cllr"] is not None
    folds = zip(system.decisions("dev"), system.decisions(findings.reported), strict=True)
    return [Outline.of(dev.trials.scores, reported, findings.options, llr) for dev, reported in folds]


def _folds(experiment: Experiment) -> Mapping[str, Protocol]:
    return {name: fold.data.protocol for name, fold in (experiment.folds or {"": experiment}).items()}


def _protocols(folds: Mapping[str, Protocol]) -> Table:
    """The paper's Table 1."""
    cells = []
    for fold, protocol in folds.items():
        cells.append([f"{fold} train".strip(), *_sizes(protocol.train[""]), "-", "-", "-"])
        for name, group in protocol.groups.items():
            samples = {sample for template in (*group.models, *group.probes) for sample in template.samples}
            genuine, total = checks.count_trials(group)
            counts = [f"{count:,}" for count in (len(group.models), genuine, total - genuine)]
            cells.append([f"{fold} {name}".strip(), *_sizes(list(samples)), *counts])
    return Table("Protocol", ["set", "people", "samples", "models", "genuine trials", "impostor trials"], cells)


def _sizes(samples: Sequence[Sample]) -> list[str]:
    return [f"{len({sample.subject for sample in samples}):,}", f"{len(samples):,}"]


def _sweeps(experiment: Experiment, runner: Runner) -> Section:
    """The config's own analysis, and each finished sweep, with its analysis where that was run."""
    section = Section("Sweeps and analyses")
    if own := list(analysis.artifacts(sweep.plan(experiment.config, {}))):
        section.tables.append(studies.analysed(analysis.run(own, runner), {}))
    for grid, cases in sweep.remembered(experiment.config):
        analyses = [fold for folds in analysis.artifacts(cases).values() for fold in folds]
        if analyses and all(one.ready for one in analyses):
            rows = analysis.run(cases, runner)
            table = studies.analysed(rows, grid)
        else:
            rows = sweep.rows(cases)
            table = studies.swept(rows, grid)
        section.tables.append(table)
        if curves := list(studies.curves(rows, grid)):
            section.plots.append(Plot.of(table.title, f"{table.title}.", plots.sweeps(curves)))
    return section


def _training(experiment: Experiment) -> Section:
    """Of the first fold, where there are several."""
    histories = {}
    for artifact in experiment.artifacts():
        if isinstance(artifact, Trained) and artifact.objective and artifact.family not in histories:
            history = artifact.stored().read("history")["history"]
            phases = {name: history[part] for name, part in artifact.phases().items()}
            histories[artifact.family] = str(artifact), artifact.objective, phases
    if not histories:
        return Section("Training")
    figure = plots.training(list(histories.values()))
    return Section("Training", plots=[Plot.of("training", "Each iteration's objective.", figure)])


def _faces(experiment: Experiment, findings: Findings) -> Section:
    """A spread of the samples, and the two faces of each of the selected system's worst errors."""
    sheets = {"Crops beside their normalised faces.": contact_sheet.spread(experiment, FACES)}
    system = next(row["system"] for row in findings.rows() if row["selected"])
    errors = [
        row for row in findings.worst_errors(WORST) if (row["system"], row["group"]) == (system, findings.reported)
    ]
    samples = {(sample.subject, sample.file): sample for sample in experiment.data.origins()}
    for row in errors:
        pair = [samples.get((row[f"{role}_person"], row[role].split(" | ")[0])) for role in ("model", "probe")]
        if pair[0] and pair[1]:
            caption = f"The worst {row['error']}s of {system}: each model, then its probe."
            sheets.setdefault(caption, []).extend([pair[0], pair[1]])
    section = Section("Faces")
    for caption, own in sheets.items():
        sheet = contact_sheet.draw(experiment.config, own, columns=4)
        section.plots.append(
            Plot(caption.partition(":")[0], caption, sheet.width, {"png": contact_sheet.encoded(sheet)})
        )
    return section
