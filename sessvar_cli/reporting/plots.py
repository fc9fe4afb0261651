"""The figures of a report. Names are drawn as plain text, never as TeX."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from sessvar_cli.arrays import Array
from sessvar_cli.evaluation.rates import Scores, expected_performance

matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "font.size": 9,
        "pdf.fonttype": 42,
        "savefig.dpi": 150,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "0.9",
        "legend.frameon": False,
        "axes.prop_cycle": cycler(color=["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000"]),
    }
)
DET_TICKS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80])
EPC_WEIGHTS = np.linspace(0.02, 0.98, 49)
POINTS = 400


class Outline(NamedTuple):
    """All that the plots need of one system's scores, which is far less than the scores."""

    far: Array
    frr: Array
    operating_point: tuple[float, float]
    epc: Array
    cmc: Array | None
    edges: Array
    densities: tuple[Array, Array]  # genuine, impostor
    threshold: float

    @classmethod
    def of(cls, dev: Scores, test: Scores, cmc: Array | None) -> "Outline":
        ranks = np.unique(np.geomspace(1, len(test.impostor), POINTS).astype(int))
        levels = np.unique([*test.impostor[-ranks], *test.genuine[:: -(-len(test.genuine) // (4 * POINTS))]])
        thresholds = np.column_stack([levels, np.nextafter(levels, np.inf)]).ravel()
        edges = np.histogram_bin_edges([test.impostor[0], test.impostor[-1], test.genuine[0], test.genuine[-1]], 50)
        genuine, impostor = (np.histogram(scores, edges, density=True)[0] for scores in (test.genuine, test.impostor))
        threshold = dev.eer_threshold
        point = float(test.far(threshold)), float(test.frr(threshold))
        epc = expected_performance(dev, test, EPC_WEIGHTS)
        return cls(test.far(thresholds), test.frr(thresholds), point, epc, cmc, edges, (genuine, impostor), threshold)


class Curve(NamedTuple):
    """Figures of one system along one swept key."""

    title: str
    key: str
    values: Sequence[str]
    series: Mapping[str, Sequence[float]]


def det(systems: Mapping[str, Outline]) -> Figure:
    figure, (axes,) = _panels(1, (4.6, 4.4))
    for name, outline in systems.items():
        (line,) = axes.plot(_probit(outline.far), _probit(outline.frr), label=name)
        axes.plot(*_probit(np.array(outline.operating_point)), "o", color=line.get_color(), markeredgecolor="white")
    top = 0.85 if max(max(outline.operating_point) for outline in systems.values()) > 0.25 else 0.5
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_probit(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS])
    axes.set(
        xlim=ndtri([1e-4, top]),
        ylim=ndtri([1e-3, top]),
        xlabel="False acceptance rate (%)",
        ylabel="False rejection rate (%)",
    )
    axes.legend(loc="upper right")
    return figure


def epc(systems: Mapping[str, Outline]) -> Figure:
    figure, (axes,) = _panels(1, (4.6, 3.4))
    for name, outline in systems.items():
        axes.plot(EPC_WEIGHTS, 100 * outline.epc, label=name)
    axes.set(xlim=(0, 1), ylim=(0, None), xlabel="Weight of FAR when choosing the threshold on dev", ylabel="HTER (%)")
    axes.legend()
    return figure


def cmc(systems: Mapping[str, Outline]) -> Figure:
    figure, (axes,) = _panels(1, (4.6, 3.4))
    for name, outline in systems.items():
        if outline.cmc is not None:
            axes.plot(np.arange(1, len(outline.cmc[:20]) + 1), 100 * outline.cmc[:20], ".-", label=name)
    axes.set(xlabel="Rank", ylabel="Identified (%)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def histograms(systems: Mapping[str, Outline]) -> Figure:
    figure, panels = _panels(len(systems))
    for axes, (name, outline) in zip(panels, systems.items(), strict=True):
        for label, density in zip(("genuine", "impostor"), outline.densities, strict=True):
            axes.stairs(density, outline.edges, fill=True, alpha=0.6, label=label)
        axes.axvline(outline.threshold, color="0.2", linestyle="--", linewidth=1, label="dev's threshold")
        axes.set(title=name, xlabel="Score", ylabel="Density")
    panels[0].legend()
    return figure


def training(histories: Sequence[tuple[str, str, Mapping[str, Array]]]) -> Figure:
    """Each history is a title, the name of its objective, and the values of its phases."""
    figure, panels = _panels(len(histories))
    for axes, (title, objective, phases) in zip(panels, histories, strict=True):
        for label, values in phases.items():
            axes.plot(np.arange(1, len(values) + 1), values, ".-", label=label)
        axes.set(title=title, xlabel="Iteration", ylabel=objective)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(phases) > 1:
            axes.legend()
    return figure


def sweeps(curves: Sequence[Curve]) -> Figure:
    """Error rates in red and, as in the paper's Figure 6, any ratios in blue."""
    styles = {
        "dev_eer": ("dev EER", "#d55e00", "o:"),
        "eval_hter": ("eval HTER", "#d55e00", "o-"),
        "within_ratio": ("within-class ratio", "#0072b2", "s-"),
        "between_ratio": ("between-class ratio", "#0072b2", "s--"),
    }
    figure, panels = _panels(len(curves), (4.6, 3.2))
    legend = {}
    for axes, curve in zip(panels, curves, strict=True):
        ratio_axes = axes.twinx() if "within_ratio" in curve.series else axes
        for name, values in curve.series.items():
            label, colour, style = styles[name]
            target = ratio_axes if name.endswith("ratio") else axes
            (legend[label],) = target.plot(values, style, color=colour, markersize=4)
        if ratio_axes is not axes:
            ratio_axes.set(ylim=(0, 1.02), ylabel="Ratio (blue)")
            ratio_axes.grid(False)
        axes.set_xticks(range(len(curve.values)), curve.values)
        axes.set(title=curve.title, xlabel=curve.key, ylabel="Error rate (%)", ylim=(0, 1.1 * axes.get_ylim()[1]))
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=2)
    return figure


def _panels(count: int, size: tuple[float, float] = (4.4, 2.7)) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, 2), -(-count // 2)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _probit(rates: Array) -> Array:
    return ndtri(np.clip(rates, 1e-9, 1 - 1e-9))
