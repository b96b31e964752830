"""A result on matplotlib's axes."""

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from ..results import Result
from .layers import heat_top
from .sheet import ARTEFACT, COLOURS, HOTSPOT, REGION, ROI, rings_of


def plot_result(result: Result, ax: Axes | None) -> Axes:
    ax = ax or pyplot.subplots(figsize=(9, 7), layout="constrained")[1]
    colours = {name: tuple(np.divide(colour, 255)) for name, colour in COLOURS.items()}
    x0, y0, x1, y1 = result.heat_map.bounds
    heat = ax.imshow(
        result.heat_map.values,
        "viridis",
        vmin=0,
        vmax=heat_top(result.heat_map),
        extent=(x0, x1, y1, y0),
        alpha=0.6,
        zorder=1,
    )
    ax.figure.colorbar(heat, ax=ax, label="Local index (%)", shrink=0.7)
    x0, y0, x1, y1 = result.picture.bounds
    ax.imshow(result.picture.rgb, extent=(x0, x1, y1, y0), zorder=0)
    areas = {REGION: result.tumour, ARTEFACT: [*result.artefacts.values()] or None, ROI: result.roi}
    for name, area in areas.items():
        ax.add_collection(LineCollection(rings_of(area), color=colours[name], lw=1), autolim=False)
    for named in result.named_circles:
        kind, _, circle = named
        colour = colours[HOTSPOT if kind == "hotspots" else ROI]
        ax.add_artist(Circle((circle.x, circle.y), circle.radius_px, fill=False, ec=colour, lw=2))
        ax.annotate(
            f"{named.label}: {circle.index_percent:.0f} %",
            (circle.x, max(y0, circle.y - circle.radius_px)),
            ha="center",
            va="center",
            bbox={"facecolor": "white", "edgecolor": colour, "pad": 2},
        )
    ax.set_title(f"{result}\nResearch use only", fontsize=10, parse_math=False)
    return ax
