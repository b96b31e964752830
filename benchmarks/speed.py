"""Time and peak memory of scoring, on mosaics of the `mist` Ki-67 fields (Linux or macOS).

python -m benchmarks.speed [--shared ../shared]
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import shapely
import tifffile
from PIL import Image

from ki67qp.cli.fitting import DECLINED
from ki67qp.geometry import Box

from .annotations import write_annotations

FIELD_PX, MPP = 1024, 0.4661
# The name, the side in fields at 20x, the zoom from 20x, and the side of the tissue in fields.
CASES = [
    ("1,024² field, 20x", 1, 1, 1),
    ("8,192² of solid tissue, 20x", 8, 1, 8),
    ("16,384² of solid tissue, 20x", 16, 1, 16),
    ("65,536² slide with 58 mm² of tissue, 40x", 32, 2, 16),
]


def write_mosaic(shared: Path, path: Path, fields: int, zoom: int, tissue: int) -> None:
    """Write a JPEG-tiled pyramid, a tile at a time."""
    images = [Image.open(file) for file in sorted(shared.glob("data/mist/ki67-*.jpg"))]
    images.append(Image.new("RGB", (FIELD_PX, FIELD_PX), (241, 241, 241)))

    def tiles(side: int, tile: int) -> Iterator[np.ndarray]:
        scaled = [np.asarray(image.resize((side, side))) for image in images]
        for y, x in np.ndindex((fields * side // tile,) * 2):
            (row, top), (column, left) = divmod(y * tile, side), divmod(x * tile, side)
            which = (3 * row + column) % 10 if max(row, column) < tissue else -1
            yield scaled[which][top : top + tile, left : left + tile]

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for level in range(3):
            side = FIELD_PX * zoom // 4**level
            tile = min(side, 256)
            tiff.write(
                tiles(side, tile),
                shape=(fields * side, fields * side, 3),
                dtype=np.uint8,
                tile=(tile, tile),
                compression="jpeg",
                compressionargs={"level": 80},
                subfiletype=min(level, 1),
                resolution=(1e4 * zoom / MPP / 4**level,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )


def time_command(*arguments: object) -> tuple[float, float]:
    """Seconds and peak GB of a whole `ki67qp` process."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "ki67qp", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, DECLINED):
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def time_api(path: Path) -> tuple[float, int]:
    """Seconds for `ki67qp.score` once the model is loaded, and the nuclei that it finds."""
    import ki67qp

    ki67qp.score(np.zeros((8, 8, 3), np.uint8), mpp=MPP)
    start = time.perf_counter()
    result = ki67qp.score(path)
    return time.perf_counter() - start, len(result.nuclei)


def network_speed() -> float:
    """Millions of pixels a second on one core, at best, for a tile with its halo."""
    from ki67qp.models import load_model

    model, rgb = load_model(), np.full((1280, 1280, 3), 200, np.uint8)
    seconds = timeit.repeat(lambda: model(rgb, np.float32([240] * 3)), number=1, repeat=10)
    return 1280**2 / 1e6 / min(seconds)


def time_adapt(slide: Path, side: int) -> float:
    """Seconds for the command, given 16 regions that cover `side` pixels squared."""
    squares = [shapely.box(*tile) for tile in Box(0, 0, side, side).tiles(side // 4)]
    classed = zip(["Tumor", "Stroma"] * 8, squares, strict=True)
    marks = write_annotations(slide.with_suffix(".geojson"), classed)
    return time_command("adapt", slide, marks, "--out", slide.with_suffix(".onnx"))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    shared = parser.parse_args().shared
    print(f"`--help`: {time_command('--help')[0]:.2f} s\n")
    print("| Image | Nuclei | API | CLI | CLI peak memory | CLI with `--outlines` | `adapt` |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, *layout in CASES:
        with tempfile.TemporaryDirectory() as folder:
            slide, out = Path(folder, "mosaic.tif"), Path(folder, "out")
            write_mosaic(shared, slide, *layout)
            # Apart, because a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                api, nuclei = pool.submit(time_api, slide).result()
            cli, memory = time_command("score", slide, "--out", out)
            outlines, _ = time_command("score", slide, "--out", out, "--outlines")
            adapt = time_adapt(slide, FIELD_PX * layout[1] * layout[2])
        times = f"{api:.2f} s | {cli:.1f} s | {memory:.2f} GB | {outlines:.1f} s"
        print(f"| {name} | {nuclei:,} | {times} | {adapt:.1f} s |")
    print(f"\nThe network: {network_speed():.1f} Mpx/s on one core")


if __name__ == "__main__":
    main()
