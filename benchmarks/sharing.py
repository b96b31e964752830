"""Each method's time, and what sharing between windows gains and changes.

python -m benchmarks.sharing [--shared ../shared] [--trained DIR]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import ki67qp
from ki67qp import Dcis, PtmNet

from .measures import dice
from .methods import remembered_windows, variants
from .mosaic import FIELD_PX, MPP, write_mosaic
from .speed import time_command

MOSAIC = 2


def shared_against_exact(
    slide: Path, method: Dcis | PtmNet, mpp: float | None = None
) -> dict[str, float]:
    """The whole of `ki67qp.score` on one core, both ways, after a first run."""
    results, seconds, mapping, called, ends = [], [], [], [], {}

    def note(step: str, *_: int) -> None:
        ends[step] = time.perf_counter()

    ki67qp.score(slide, mpp=mpp, method=method, threads=1)
    for exact in (False, True):
        with remembered_windows() as calls:
            start, way = time.perf_counter(), replace(method, exact_windows=exact)
            results.append(ki67qp.score(slide, mpp=mpp, method=way, threads=1, progress=note))
            seconds.append(time.perf_counter() - start)
        mapping.append(ends["Mapping Tumor"] - ends["Reading"])
        called.append(calls[results[-1].picture][1].values > 0.5)
    fast, slow = (result.tumour for result in results)
    return {
        "shared s": seconds[0],
        "exact s": seconds[1],
        "times faster": seconds[1] / seconds[0],
        "times faster, the tumour map alone": mapping[1] / mapping[0],
        "windows that agree": np.mean(called[0] == called[1]),
        "Dice of the calls": dice(*called),
        "Dice of the regions": 2 * (fast & slow).area / (fast.area + slow.area),
        "index, shared": results[0].index_percent,
        "index, exact": results[1].index_percent,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--trained", type=Path)
    args = parser.parse_args()
    area_mm2 = (MOSAIC * FIELD_PX * MPP / 1000) ** 2
    with tempfile.TemporaryDirectory() as folder:
        slide, out = Path(folder, "mosaic.tif"), Path(folder, "out")
        write_mosaic(args.shared, slide, (MOSAIC * FIELD_PX,) * 2)
        for method in ("dcis", "ptm-net"):
            seconds, memory = time_command("score", slide, "--out", out, "--method", method)
            print(
                f"{method}, CLI, {area_mm2:.2f} mm²: {seconds:.1f} s, {memory:.2f} GB", flush=True
            )
        for row, options in variants(args.trained).items():
            if "bias" not in row and "published" not in row:  # these change no time
                ki67qp.score(np.zeros((8, 8, 3), np.uint8), mpp=MPP, **options)
                start = time.perf_counter()
                ki67qp.score(slide, **options)
                print(
                    f"{row}, API: {(time.perf_counter() - start) / area_mm2:.1f} s/mm²", flush=True
                )
    slide = args.shared / "data/os2/hamamatsu.ome.tif"
    table = {method.name: shared_against_exact(slide, method) for method in (Dcis(), PtmNet())}
    mixed = args.shared / "data/mist/ki67-2.jpg"  # has stroma, where the two ways differ most
    table["dcis, mist"] = shared_against_exact(mixed, Dcis(), MPP)
    print(pd.DataFrame(table).round(3).to_string())


if __name__ == "__main__":
    main()
