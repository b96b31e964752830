"""The interval's coverage, and the time of the scores and of matching for a million nuclei.

python -m benchmarks.scores
"""

import time
from collections.abc import Callable

import cv2
import numpy as np
import pandas as pd
import shapely
from scipy.special import expit

import ki67qp
from ki67qp.annotations import Annotation, Annotations
from ki67qp.annotations.shapes import points
from ki67qp.counts import NEGATIVE, NUCLEUS_CLASSES, POSITIVE
from ki67qp.maps import Heatmap, Picture
from ki67qp.scoring.interval import wilson_interval

SPACING_UM = 12


def result_of(xy: np.ndarray, positive: np.ndarray, **columns: np.ndarray) -> ki67qp.Result:
    """A result with these tumour nuclei, at 1 µm per pixel, all on one piece of tissue."""
    side = int(xy.max(initial=0)) + 1
    names = pd.Categorical(np.where(positive, POSITIVE, NEGATIVE), NUCLEUS_CLASSES)
    nuclei = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "class": names, "positive": positive})
    return ki67qp.Result(
        *("simulated", 1, nuclei.assign(region=1, **{"dab_od": positive / 2} | columns)),
        *(shapely.MultiPolygon([shapely.box(0, 0, side, side)]), None),
        Picture(np.full((8, 8, 3), 255, np.uint8), (0, 0), side / 8),
        {"size_px": [side, side], "method": "default"},
        Heatmap(np.ones((8, 8), bool), (0, 0), side / 8),
    )


def clustered(
    rng: np.random.Generator, nuclei: int, logit: float, patch_um: float
) -> tuple[np.ndarray, np.ndarray]:
    """The logit of being positive is a smooth field with a deviation of 0.8.

    Its correlation falls to 1/e over `patch_um`; at 0 the nuclei are independent.
    """
    side = SPACING_UM * nuclei**0.5
    xy, field = rng.uniform(0, side, (nuclei, 2)), rng.standard_normal(nuclei)
    if patch_um:
        cell, kernel = patch_um / 6, cv2.getGaussianKernel(25, 3)
        noise = rng.standard_normal((int(side / cell) + 26,) * 2)
        smooth = cv2.sepFilter2D(noise, -1, kernel, kernel) / (kernel**2).sum()
        field = smooth[tuple((xy / cell).astype(int).T + 12)]
    return xy, rng.random(nuclei) < expit(logit + 0.8 * field)


def coverage(nuclei: int, logit: float, patch_um: float, runs: int) -> dict[str, float]:
    """How often each interval holds the index of the process that the tumours are drawn from."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    true = 100 * np.average(expit(logit + 0.8 * nodes), weights=weights)
    rng, intervals = np.random.default_rng([nuclei, int(patch_um)]), []
    for _ in range(runs):
        xy, positive = clustered(rng, nuclei, logit, patch_um)
        own = result_of(xy, positive).interval_percent
        intervals.append([own, wilson_interval(positive.mean(), nuclei)])
    low, high = np.transpose(intervals)
    ours, binomial = ((low <= true) & (true <= high)).mean(axis=1)
    return {"index": true, "ours": ours, "binomial": binomial}


def seconds(work: Callable[[], object]) -> str:
    start = time.perf_counter()
    work()
    return f"{time.perf_counter() - start:.1f} s"


def million(name: str, xy: np.ndarray, positive: np.ndarray) -> None:
    result, rng = result_of(xy, positive), np.random.default_rng(1)
    times = {"hotspots": seconds(lambda: result.hotspots)}
    times["fixed area"] = seconds(lambda: result.rescore(hotspot_mm2=0.2).hotspots)
    roi = shapely.Point(6000, 6000).buffer(5500)
    times["all scores in a new ROI"] = seconds(lambda: result.rescore(roi=roi).scores)
    marked = (xy + rng.normal(0, 2, xy.shape)).clip(0, xy.max())
    brown = positive ^ (rng.random(len(xy)) < 0.05)
    shapes = (
        Annotation(points(marked[brown]), POSITIVE),
        Annotation(points(marked[~brown]), NEGATIVE),
    )
    times["evaluate"] = seconds(lambda: ki67qp.evaluate(result, Annotations("marks", shapes)))
    print(f"{name}:", ", ".join(f"{step} {took}" for step, took in times.items()), flush=True)


def main() -> None:
    rng = np.random.default_rng(0)
    for name, logit, patch_um in [
        ("Even, 22 %", -1.4, 0),
        ("Even, 50 %", 0, 0),
        ("Patchy", -1.4, 500),
    ]:
        million(name, *clustered(rng, 10**6, logit, patch_um))
    rows = {
        (nuclei, patch_um, logit): coverage(nuclei, logit, patch_um, 1000)
        for nuclei in (1000, 10_000)
        for patch_um in (0, 50, 100, 200, 400)
        for logit in (-3.2, -1.4)
    }
    print(pd.DataFrame(rows).T.rename_axis(["nuclei", "patch_um", "logit"]).round(3))


if __name__ == "__main__":
    main()
