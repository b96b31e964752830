"""Time and peak memory of the whole `ki67qp score` process, beside QuPath (Linux or macOS).

    python -m benchmarks.speed [--shared ../shared] [--peer "COMMAND {}"]

The peer's command runs Positive Cell Detection on the slide that stands in for `{}`. Without
one, QuPath's time is taken as 40 times that of scikit-image's `rgb2hed` on the same pixels.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from skimage.color import rgb2hed

import ki67qp
from ki67qp.cli.fitting import DECLINED
from ki67qp.geometry import Box
from ki67qp.models import load_model, shipped

from .mosaic import FIELD_PX, write_mosaic

SIDE_PX, STAND_IN = 16_384, 40
WHOLE = (100_000, 80_000)
SLIDES = {
    "100,000 x 80,000 at 40x, 15 mm²": (WHOLE, {"zoom": 2, "tissue_mm2": 15, "levels": 4}),
    "100,000 x 80,000 at 40x, 150 mm²": (WHOLE, {"zoom": 2, "tissue_mm2": 150, "levels": 4}),
    "The same without a pyramid": (WHOLE, {"zoom": 2, "tissue_mm2": 150, "levels": 1}),
    "30,000 x 20,000 at 40x, 33 mm², in strips": (
        (30_000, 20_000),
        {"zoom": 2, "levels": 1, "strips": True},
    ),
}
# A child's peak memory starts from its parent's, so a small process stands between.
_MEASURE = """
import json, os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(json.dumps([time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status)]))
"""


def time_process(*command: object) -> tuple[float, float]:
    """Seconds and peak GB."""
    measuring = [sys.executable, "-c", _MEASURE, *map(str, command)]
    done = subprocess.run(measuring, capture_output=True, check=True, text=True)
    seconds, peak, status = json.loads(done.stdout)
    if status not in (0, DECLINED):
        raise SystemExit(f"{command} failed: {done.stderr}")
    return seconds, peak / (1e9 if sys.platform == "darwin" else 1e6)


def time_command(*arguments: object) -> tuple[float, float]:
    return time_process(sys.executable, "-m", "ki67qp", *arguments)


def time_score(slide: Path, runs: int = 1) -> tuple[float, str]:
    """The median seconds, and a line that also has the memory and the nuclei."""
    out, found = slide.with_name("out"), []
    for _ in range(runs):
        shutil.rmtree(out, ignore_errors=True)
        found.append(time_command("score", slide, "--out", out))
    seconds, peak = np.median(found, axis=0)
    nuclei = (out / slide.stem / "nuclei.csv").read_bytes().count(b"\n") - 1
    return seconds, f"{seconds:.1f} s, {peak:.2f} GB, {nuclei:,} nuclei"


def stand_in(slide: Path) -> float:
    rgb = tifffile.imread(slide)
    blocks = [rgb[tile.slices()] for tile in Box(0, 0, SIDE_PX, SIDE_PX).tiles(FIELD_PX)]
    return STAND_IN * sum(timeit.timeit(partial(rgb2hed, block), number=1) for block in blocks)


def network_speed(name: str) -> float:
    """Millions of pixels a second on one core, at best."""
    model, rgb = load_model(shipped(name)), np.full((1280, 1280, 3), 200, np.uint8)
    seconds = timeit.repeat(lambda: model(rgb, np.float32([240] * 3)), number=1, repeat=10)
    return 1280**2 / 1e6 / min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--peer")
    args = parser.parse_args()
    print(*(f"{n}: {network_speed(n):.0f} Mpx/s;" for n in ("default-int8", "default")))
    print(f"--help: {statistics.median(time_command('--help')[0] for _ in range(5)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        slide = write_mosaic(args.shared, Path(folder, "mosaic.tif"), (FIELD_PX, FIELD_PX))
        calls = lambda: ki67qp.score(slide), lambda: ki67qp.score(slide).scores
        warm, scored = (statistics.median(timeit.repeat(call, number=1)) for call in calls)
        print(f"A field: {warm:.2f} s warm, {scored:.2f} s with every score")
        print(f"  from the command line: {time_score(slide, 5)[1]}")

        ours, line = time_score(write_mosaic(args.shared, slide, (SIDE_PX, SIDE_PX)), 3)
        peers = {"the stand-in": (stand_in(slide), 0.0)}
        if args.peer:
            peers["the peer"] = time_process(
                *(w.replace("{}", str(slide)) for w in shlex.split(args.peer))
            )
        print(f"16,384²: {line}")
        for name, (seconds, peak) in peers.items():
            memory = f", {peak:.1f} GB" if peak else ""
            print(f"  {seconds / ours:.1f} times as fast as {name}: {seconds:.0f} s{memory}")
        for name, (size, layout) in SLIDES.items():
            print(
                f"{name}: {time_score(write_mosaic(args.shared, slide, size, **layout))[1]}",
                flush=True,
            )


if __name__ == "__main__":
    main()
