"""A result on matplotlib's axes."""

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from ..results import Result
from .layers import heat_on, heat_top, overview_sheet
from .sheet import ARTEFACT, COLOURS, HOTSPOT, REGION, ROI, rings_of


def plot_result(result: Result, ax: Axes | None) -> Axes:
    ax = ax or pyplot.subplots(figsize=(9, 7), layout="constrained")[1]
    colours = {name: tuple(np.divide(colour, 255)) for name, colour in COLOURS.items()}
    sheet = overview_sheet(result)
    x0, y0, x1, y1 = sheet.picture.bounds
    ax.imshow(sheet.rgb, extent=(extent := (x0, x1, y1, y0)))
    top = heat_top(result.heat_map)
    heat = ax.imshow(heat_on(sheet, result), "viridis", vmin=0, vmax=top, extent=extent, alpha=0.65)
    ax.figure.colorbar(heat, ax=ax, label="Local index (%)", shrink=0.6, extend="max")
    areas = {REGION: result.tumour, ARTEFACT: [*result.artefacts.values()] or None, ROI: result.roi}
    for name, area in areas.items():
        ax.add_collection(LineCollection(rings_of(area), color=colours[name], lw=1), autolim=False)
    for named in result.named_circles:
        kind, _, circle = named
        colour = colours[HOTSPOT if kind == "hotspots" else ROI]
        ax.add_artist(Circle((circle.x, circle.y), circle.radius_px, fill=False, ec=colour, lw=2))
        ax.annotate(
            f"{named.label}: {circle.index_percent:.0f} %",
            (
                circle.x,
                np.clip(circle.y + (-1 if kind == "hotspots" else 1) * circle.radius_px, y0, y1),
            ),
            fontsize=8,
            annotation_clip=False,
            ha="center",
            va="center",
            bbox={"facecolor": "white", "edgecolor": colour, "pad": 2},
        )
    ax.set_title(f"{result}\nResearch use only", fontsize=10, parse_math=False)
    return ax
