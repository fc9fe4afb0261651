"""An experiment as one self-contained page, with its tables and figures as separate files too."""

import base64
import io
import platform
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from importlib.metadata import version
from importlib.resources import files
from itertools import combinations
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from sessvar_cli.config import syntax
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.experiments import analysis, breakdown, sweep
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.formats import delimited
from sessvar_cli.protocols import checks
from sessvar_cli.reporting import contact_sheet, plots, tables
from sessvar_cli.reporting.tables import Table, figure
from sessvar_cli.stages.runner import Runner
from sessvar_cli.workspace.building import Trained

MAX_CONDITIONS = 20  # values in a column that is still worth a table
LIBRARIES = ("sessvar", "numpy", "scipy", "numba", "h5py", "pillow")


@dataclass
class Section:
    title: str
    tables: list[Table] = field(default_factory=list)
    figures: list[tuple[str, str, Figure]] = field(default_factory=list)  # a file name, a caption, the figure


def write(experiment: Experiment, runner: Runner, page: Path, faces: bool) -> Path:
    """Returns the folder of CSV, LaTeX, PDF and PNG files beside the page."""
    sections = runner.read(
        experiment.artifacts(), lambda: [_results(experiment), _curves(experiment), _details(experiment)]
    )
    sections += [_sweeps(experiment, runner), _training(experiment)]
    folder = page.with_name(f"{page.stem}-parts")
    folder.mkdir(parents=True, exist_ok=True)
    earlier = [
        path
        for path in folder.iterdir()
        if re.fullmatch(r"(table|figure)-\d\d-[a-z0-9-]*\.(csv|tex|pdf|png)", path.name)
    ]
    for path in earlier:  # of an earlier report, and no longer true
        path.unlink()
    for number, table in enumerate((table for section in sections for table in section.tables), 1):
        stem = folder / f"table-{number:02}-{_slug(table.title)}"
        delimited.write(
            stem.with_suffix(".csv"),
            table.header,
            ([_plain(c) if i >= table.labels else c for i, c in enumerate(row)] for row in table.rows),
        )
        stem.with_suffix(".tex").write_text(tables.as_latex(table), encoding="utf-8")
    pictures = {}
    for number, (name, _, drawing) in enumerate((one for section in sections for one in section.figures), 1):
        stem = folder / f"figure-{number:02}-{_slug(name)}"
        drawing.savefig(stem.with_suffix(".pdf"))
        drawing.savefig(stem.with_suffix(".png"))
        pictures[drawing] = base64.b64encode(stem.with_suffix(".png").read_bytes()).decode()
    sheet = io.BytesIO()
    if faces:
        contact_sheet.draw(experiment, 24).save(sheet, "png")
    template = jinja2.Template(files(__package__).joinpath("report.html.jinja").read_text("utf-8"), autoescape=True)
    html = template.render(
        title=experiment.config.database or (experiment.config.data or page).name,
        date=date.today().isoformat(),
        sections=[section for section in sections if section.tables or section.figures],
        pictures=pictures,
        faces=base64.b64encode(sheet.getvalue()).decode(),
        config=syntax.dump(experiment.config.model_dump(mode="json", exclude={"slurm"})),
        versions={name: version(name) for name in LIBRARIES} | {"Python": platform.python_version()},
    )
    page.write_text(html, encoding="utf-8")
    return folder


def _results(experiment: Experiment) -> Section:
    rows = experiment.rows()
    return Section("Results", [_protocol(experiment), _normalisation(rows), tables.error_rates(rows)])


def _protocol(experiment: Experiment) -> Table:
    """The paper's Table 1."""
    protocol = experiment.data.protocol
    train = protocol.train[""]
    cells = [["train", f"{len({sample.subject for sample in train}):,}", f"{len(train):,}", "-", "-", "-"]]
    for name, group in protocol.groups.items():
        samples = {sample for template in (*group.models, *group.probes) for sample in template.samples}
        genuine, total = checks.count_trials(group)
        counts = (
            len({sample.subject for sample in samples}),
            len(samples),
            len(group.models),
            genuine,
            total - genuine,
        )
        cells.append([name, *(f"{count:,}" for count in counts)])
    return Table("Protocol", ["set", "people", "samples", "models", "genuine trials", "impostor trials"], cells)


def _normalisation(rows: Sequence[Row]) -> Table:
    """The paper's Tables 2 and 3."""
    norms, systems = (list(dict.fromkeys(row[key] for row in rows)) for key in ("norm", "system"))
    header = ["system", *(f"{measure}, {norm}" for norm in norms for measure in ("dev EER", "eval HTER"))]
    cells = [
        [system, *(figure(row[key]) for row in rows if row["system"] == system for key in ("dev_eer", "eval_hter"))]
        for system in systems
    ]
    return Table("Systems with and without score normalisation", header, cells)


def _curves(experiment: Experiment) -> Section:
    norm, group, outlines = experiment.config.norm, experiment.data.protocol.reported, {}
    for evaluation in experiment.evaluations:
        dev, test = evaluation.trials(norm, "dev").scores, evaluation.trials(norm, group)
        outlines[evaluation.label] = plots.Outline.of(dev, test.scores, test.cmc())
    which = f"on {group}, norm {norm}"
    figures = [("det", f"DET curves {which}. Dots mark dev's threshold.", plots.det(outlines))]
    if group == "eval":
        figures.append(("epc", f"Expected performance {which}.", plots.epc(outlines)))
    if all(outline.cmc is not None for outline in outlines.values()):
        figures.append(("cmc", f"Cumulative match characteristic {which}.", plots.cmc(outlines)))
    return Section("Curves", figures=[*figures, ("scores", f"Scores {which}.", plots.histograms(outlines))])


def _details(experiment: Experiment) -> Section:
    options = experiment.config.evaluation
    found = [tables.metrics(experiment.rows(), options.far, options.prior)]
    if pairs := [breakdown.compare(*pair) for pair in combinations(experiment.evaluations, 2)]:
        found.append(tables.comparisons(pairs))
    for column, values in breakdown.columns(experiment).items():
        if 1 < values <= MAX_CONDITIONS:
            found.append(tables.conditions(column, breakdown.by_condition(experiment, column)))
    return Section("In detail", found)


def _sweeps(experiment: Experiment, runner: Runner) -> Section:
    """The config's own analysis, and each finished sweep, with its analysis where that was run."""
    section = Section("Sweeps and analyses")
    if own := list(analysis.artifacts(sweep.plan(experiment.config, {}))):
        section.tables.append(analysis.table(analysis.run(own, runner), {}))
    for grid, cases in sweep.remembered(experiment.config):
        analyses = analysis.artifacts(cases).values()
        analysed = bool(analyses) and all(one.ready for one in analyses)
        rows = analysis.run(cases, runner) if analysed else sweep.rows(cases)
        section.tables.append(table := (analysis.table if analysed else sweep.table)(rows, grid))
        if curves := list(analysis.curves(rows, grid)):
            section.figures.append((table.title, f"{table.title}.", plots.sweeps(curves)))
    return section


def _training(experiment: Experiment) -> Section:
    def histories() -> Iterator[tuple[str, str, dict]]:
        for artifact in experiment.artifacts():
            if isinstance(artifact, Trained) and artifact.objective:
                history = artifact.stored().read("history")["history"]
                yield (
                    str(artifact),
                    artifact.objective,
                    {name: history[part] for name, part in artifact.phases().items()},
                )

    found = list(histories())
    return Section(
        "Training", figures=[("training", "Each iteration's objective.", plots.training(found))] if found else []
    )


def _slug(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower())[:50].strip("-")


def _plain(cell: str) -> str:
    """Without thousands separators, which a spreadsheet may take for decimal commas."""
    return cell.replace(",", "")
