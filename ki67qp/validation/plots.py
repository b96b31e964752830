"""The plots of a validation, as SVG."""

import io

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..outputs.pages import data_url
from .summary import Validation

BLUE, GREY = "#0072b2", "#777777"
SHARES = ("dice", "iou", "ppv", "npv", "tpr", "tnr", "f1_positive", "f1_negative", "f1_tumour")


def plots(validation: Validation) -> dict[str, str]:
    """Each plot's address, by its title."""
    wanted = {}
    if (validation.get("cases") or 0) > 1:
        wanted = {"Against the pathologist": _scatter, "Bland-Altman plot": _bland_altman}
    if len(validation.cases.filter(SHARES).dropna(how="all")) > 1:
        wanted["Each case"] = _shares
    drawn = {}
    for title, draw in wanted.items():
        figure, svg = Figure((4.6, 4.2), layout="constrained"), io.BytesIO()
        draw(axes := figure.subplots(), validation)
        axes.spines[["top", "right"]].set_visible(False)
        with rc_context({"svg.hashsalt": title}):
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        drawn[title] = data_url("svg+xml", svg.getvalue())
    return drawn


def _scatter(axes: Axes, validation: Validation) -> None:
    cases = validation.cases
    top = 1.05 * max(30, cases[["manual_percent", "index_percent"]].max(axis=None))
    for cutoff in validation.design.cutoffs:
        axes.axhline(cutoff.percent, color=GREY, lw=0.6, ls=":")
        axes.axvline(cutoff.percent, color=GREY, lw=0.6, ls=":")
    axes.axline((0, 0), slope=1, color="black", lw=0.8)
    axes.scatter(
        cases["manual_percent"], cases["index_percent"], 22, BLUE, alpha=0.7, clip_on=False
    )
    axes.set(xlabel="Pathologist (%)", ylabel="ki67qp (%)", xlim=(0, top), ylim=(0, top), aspect=1)


def _bland_altman(axes: Axes, validation: Validation) -> None:
    cases, figures = validation.cases, validation.figures.set_index("figure")
    for name, label in [("bias", "Bias"), ("limit_low", "-1.96 SD"), ("limit_high", "+1.96 SD")]:
        value, low, high = figures.loc[name, ["value", "low", "high"]]
        axes.axhspan(low, high, color=GREY, alpha=0.15, lw=0)
        axes.axhline(value, color="black", lw=0.8, ls="-" if name == "bias" else "--")
        place = axes.get_yaxis_transform()
        axes.text(1, value, f"{label}: {value:.1f}", ha="right", va="bottom", transform=place)
    means = cases[["manual_percent", "index_percent"]].mean(axis=1)
    axes.scatter(means, cases["difference"], 22, BLUE, alpha=0.7, zorder=3)
    axes.set(xlabel="Mean of the two (%)", ylabel="ki67qp less pathologist (points)")


def _shares(axes: Axes, validation: Validation) -> None:
    shares = validation.cases.filter(SHARES).astype(float).dropna(axis=1, how="all")
    axes.boxplot([column.dropna() for _, column in shares.items()], sym="", medianprops={"c": "k"})
    spread = np.linspace(-0.15, 0.15, len(shares))
    for place, (_, column) in enumerate(shares.items(), 1):
        axes.scatter(place + spread, column, 12, BLUE, alpha=0.6, clip_on=False)
    labels = [
        name.replace("_", "\n").replace("f1", "F1") if "_" in name else name.upper()
        for name in shares
    ]
    axes.set(ylim=(0, 1), ylabel="Share")
    axes.set_xticks(range(1, len(labels) + 1), labels, fontsize=8)
