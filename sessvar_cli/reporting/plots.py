"""The figures of a report. Names are drawn as plain text, never as TeX."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from scipy.special import ndtri

from sessvar_cli.arrays import Array
from sessvar_cli.reporting.outlines import EPC_WEIGHTS, PRIOR_LOG_ODDS, Outline, TradeOff
from sessvar_cli.reporting.outputs import MARK
from sessvar_cli.reporting.studies import Curve

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000")
STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=COLOURS),
}
DET_TICKS = np.array([1e-5, 0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95, 99, 99.9]) / 100
MARKERS = "osDd^v<>PX*p"
RANKS = 20

Systems = Mapping[str, Sequence[Outline]]  # each with one outline for each fold
styled = matplotlib.rc_context(STYLE)  # as a decorator, it leaves the caller's settings as they were


class Point(NamedTuple):
    name: str
    far: float
    frr: float
    colour: str
    marker: str


@styled
def rendered(figure: Figure, form: str, kind: str = "plot") -> bytes:
    """As pdf, png or svg, marked with its kind so that a later one may replace it."""
    content = io.BytesIO()
    figure.savefig(content, format=form, metadata={"Creator": MARK + kind})
    return content.getvalue()


@styled
def det(systems: Systems) -> Figure:
    """The axes reach every marked point. A rate of 0 or 100% is off a probit scale, and is marked at its edge."""
    figure, (axes,) = _panels(1, (4.6, 4.4))
    points = list(_points(systems, lambda outline: outline.verification))
    far_ends = _probit_axis(axes.xaxis, np.array([point.far for point in points]), 1e-4)
    frr_ends = _probit_axis(axes.yaxis, np.array([point.frr for point in points]), 1e-3)
    for outline, line in _lines(systems):
        axes.plot(_probit(outline.verification.far), _probit(outline.verification.frr), **line)
    for point in points:
        _mark(axes, point, _probit(point.far).clip(*far_ends), _probit(point.frr).clip(*frr_ends))
    axes.set(xlim=far_ends, ylim=frr_ends, xlabel="False acceptance rate (%)", ylabel="False rejection rate (%)")
    return _with_legend(figure, axes)


@styled
def open_set(systems: Systems) -> Figure:
    figure, (axes,) = _panels(1, (4.6, 3.6))
    curves = [(outline.open_set, line) for outline, line in _lines(systems) if outline.open_set]
    points = list(_points(systems, lambda outline: outline.open_set))
    rates = np.concatenate([*(curve.far for curve, _ in curves), [point.far for point in points]])
    least = rates[rates > 0].min() / 2  # where an FPIR of 0 is drawn
    for curve, line in curves:
        axes.plot(100 * curve.far.clip(least), 100 * (1 - curve.frr), **line)
    for point in points:
        _mark(axes, point, 100 * max(point.far, least), 100 * (1 - point.frr))
    axes.set(xscale="log", xlim=(100 * least, 100), ylim=(0, 101))
    axes.set(xlabel="False positive identification rate (%)", ylabel="Detection and identification rate (%)")
    axes.set_xticks([tick for tick in 10.0 ** np.arange(-6, 3) if tick >= 100 * least])
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    return _with_legend(figure, axes)


@styled
def epc(systems: Systems) -> Figure:
    figure, (axes,) = _panels(1, (4.6, 3.6))
    for outline, line in _lines(systems):
        axes.plot(EPC_WEIGHTS, 100 * outline.epc, **line)
    axes.set(xlim=(0, 1), ylim=(0, None), xlabel="Weight of FAR when choosing the threshold on dev", ylabel="HTER (%)")
    return _with_legend(figure, axes)


@styled
def cmc(systems: Systems) -> Figure:
    figure, (axes,) = _panels(1, (4.6, 3.6))
    for outline, line in _lines(systems):
        if outline.cmc is not None:
            shares = outline.cmc[:RANKS]
            axes.plot(np.arange(1, len(shares) + 1), 100 * shares, marker=".", **line)
    axes.set(xlabel="Rank", ylabel="Identified (%)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(figure, axes)


@styled
def histograms(systems: Systems) -> Figure:
    figure, panels = _panels(len(systems))
    for axes, (name, folds) in zip(panels, systems.items(), strict=True):
        for outline in folds:
            for colour, (label, density) in zip(COLOURS, outline.densities.items(), strict=False):
                axes.stairs(density, outline.edges, fill=True, color=colour, alpha=0.6 / len(folds) ** 0.7, label=label)
            axes.axvline(outline.threshold, color="0.2", linestyle="--", linewidth=1, label="dev's threshold")
        axes.set(title=name, xlabel="Score", ylabel="Density")
    return _with_legend(figure, panels[0])


@styled
def tippett(systems: Systems) -> Figure:
    figure, panels = _panels(len(systems))
    for axes, (name, folds) in zip(panels, systems.items(), strict=True):
        for curve in (outline.verification for outline in folds):
            ratios = curve.thresholds / np.log(10)
            for colour, label, share in zip(COLOURS, ("genuine", "impostor"), (1 - curve.frr, curve.far), strict=False):
                axes.plot(ratios, 100 * share, color=colour, label=label, **_weight(folds))
        axes.axvline(0, color="0.2", linestyle="--", linewidth=1)
        axes.set(title=name, xlabel="Likelihood ratio (log10)", ylabel="Trials at or above it (%)")
    return _with_legend(figure, panels[0])


@styled
def ece(systems: Systems) -> Figure:
    figure, panels = _panels(len(systems))
    for axes, (name, folds) in zip(panels, systems.items(), strict=True):
        for outline in folds:
            for style, (label, bits) in zip(("C3-", "C0--", "k:"), (outline.ece or {}).items(), strict=True):
                axes.plot(PRIOR_LOG_ODDS, bits, style, label=label, **_weight(folds))
        axes.set(title=name, xlabel="Prior odds (log10)", ylabel="Cross-entropy (bits)", ylim=(0, None))
    return _with_legend(figure, panels[0])


@styled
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


@styled
def sweeps(curves: Sequence[Curve]) -> Figure:
    """Error rates in red and, as in the paper's Figure 6, any ratios in blue."""
    styles = {
        "dev_eer": ("dev EER", "C3o:"),
        "eval_hter": ("eval HTER", "C3o-"),
        "dev_fta": ("dev FTA", "kx:"),
        "eval_fta": ("eval FTA", "kx-"),
        "within_ratio": ("within-class ratio", "C0s-"),
        "between_ratio": ("between-class ratio", "C0s--"),
    }
    figure, panels = _panels(len(curves), (4.6, 3.2))
    legend = {}
    for axes, curve in zip(panels, curves, strict=True):
        ratio_axes = axes.twinx() if "within_ratio" in curve.series else axes
        for name, values in curve.series.items():
            label, style = styles[name]
            target = ratio_axes if name.endswith("ratio") else axes
            (legend[label],) = target.plot(values, style, markersize=4)
        if ratio_axes is not axes:
            ratio_axes.set(ylim=(0, 1.02), ylabel="Ratio (blue)")
            ratio_axes.grid(False)
        axes.set_xticks(range(len(curve.values)), curve.values)
        axes.set(title=curve.title, xlabel=curve.key, ylabel="Error rate (%)", ylim=(0, 1.1 * axes.get_ylim()[1]))
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=2)
    return figure


def _panels(count: int, size: tuple[float, float] = (4.4, 3)) -> tuple[Figure, list[Axes]]:
    width, height = size
    columns = min(count, 2)
    rows = -(-count // 2)
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _lines(systems: Systems) -> Iterator[tuple[Outline, dict[str, Any]]]:
    """Each outline, and how to draw it: in its system's colour, and thinly if it is one of several folds."""
    looks = cycle((colour, dashes) for dashes in ("-", "--", ":") for colour in COLOURS)
    for (name, folds), (colour, dashes) in zip(systems.items(), looks, strict=False):
        label = f" {name}" if name.startswith("_") else name  # or the legend would leave it out
        for outline in folds:
            yield outline, {"color": colour, "linestyle": dashes, "label": label, **_weight(folds)}


def _weight(folds: Sequence[Outline]) -> dict[str, Any]:
    return {"linewidth": 0.8, "alpha": 0.7} if len(folds) > 1 else {}


def _points(systems: Systems, curve_of: Callable[[Outline], TradeOff | None]) -> Iterator[Point]:
    """Those that the tables quote, which with folds are means."""
    names: dict[str, int] = {}
    for folds, colour in zip(systems.values(), cycle(COLOURS)):
        quoted = [curve.points for curve in map(curve_of, folds) if curve]
        for name in quoted[0] if quoted else ():
            if all(name in points for points in quoted):
                far, frr = np.mean([points[name] for points in quoted], axis=0)
                yield Point(name, far, frr, colour, MARKERS[names.setdefault(name, len(names)) % len(MARKERS)])


def _mark(axes: Axes, point: Point, x: Array | float, y: Array | float) -> None:
    axes.plot([], [], point.marker, color="0.4", label=point.name)
    axes.plot(x, y, point.marker, color=point.colour, markeredgecolor="white", clip_on=False, zorder=3)


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    """Below the plot, where it hides no curve. Each label comes once."""
    handles, labels = axes.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    entry_width = 0.6 + 0.075 * max(map(len, entries))  # in inches
    columns = max(1, int(figure.get_figwidth() / entry_width))
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(entries) // columns))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
    return figure


def _probit_axis(axis: Axis, rates: Array, least: float) -> Array:
    """Label an axis in percent. Returns its ends: from `least` to a half, or as far as the rates go."""
    inside = ndtri(rates[(rates > 0) & (rates < 1)])
    top = ndtri(0.999 if (rates == 1).any() else 0.5)
    ends = np.array([min([ndtri(least), *(inside - 0.15)]), max([top, *(inside + 0.15)])])
    axis.set_ticks(ndtri(DET_TICKS), [f"{100 * tick:g}" for tick in DET_TICKS])
    return ends


def _probit(rates: Array | float) -> Array:
    return ndtri(np.clip(rates, 1e-12, 1 - 1e-12))
