"""Many small slides with broken ones among them, killed and resumed, against one clean run (Linux).

python -m benchmarks.cohort [--shared ../shared]
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import tifffile
from PIL import Image

from ki67qp.outputs.ledger import Ledger

SIDE_PX, MPP = 512, 0.5


def write_cohort(fields: list[np.ndarray], folder: Path, count: int) -> Path:
    """Each tenth slide is cut short, empty or has no pixel size."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number in range(count):
        path, rgb = folder / f"{number:03}.tif", fields[number % len(fields)]
        y, x = rng.integers(np.subtract(rgb.shape[:2], SIDE_PX))
        fault = number // 10 % 3 if number % 10 == 3 else None
        tags = {} if fault == 2 else {"resolution": (1e4 / MPP,) * 2, "resolutionunit": 3}
        part = rgb[y : y + SIDE_PX, x : x + SIDE_PX]
        tifffile.imwrite(path, part, tile=(256, 256), compression="jpeg", **tags)
        if fault in (0, 1):
            path.write_bytes(path.read_bytes()[: 9000 * fault])
    return folder


def start(slides: Path, out: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "ki67qp", "score", slides, "--out", out]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )


def stop_after(process: subprocess.Popen, slides: int, wait: float, how: int) -> None:
    """Send a signal to all its processes, some time after it has newly scored this many."""
    with process:
        while slides and (line := process.stdout.readline()):
            slides -= b"tumour" in line and b"unchanged" not in line
        time.sleep(wait)
        os.killpg(process.pid, how)
        process.communicate()


def check_whole(out: Path) -> int:
    """Every folder and row that shows is complete. Returns how many folders there are."""
    folders = [path for path in out.glob("[!.]*") if path.is_dir()]
    for folder in folders:
        ledger = Ledger.of(folder)
        assert all(ledger.owns(folder / name) for name in ledger.files), folder
    for row in (
        pd.read_csv(out / "scores.csv", dtype={"folder": str}).dropna(subset="folder").itertuples()
    ):
        assert (
            json.loads((out / row.folder / "result.json").read_text())["positive"] == row.positive
        )
    return len(folders)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    files = sorted(parser.parse_args().shared.glob("data/mist/ki67-*.jpg"))
    with tempfile.TemporaryDirectory() as name:
        fields, clean, out = (
            [np.asarray(Image.open(f)) for f in files],
            Path(name, "a"),
            Path(name, "b"),
        )
        slides, began, memory = write_cohort(fields, Path(name, "slides"), 200), time.time(), []
        with start(slides, clean) as process:
            for line in process.stdout:
                if not line.startswith(b" ") and len(memory) < 199:
                    own = psutil.Process(process.pid)
                    memory.append([p.memory_info().rss / 1e6 for p in (own, *own.children())][:2])
        print(f"One run: {time.time() - began:.0f} s")
        for first in range(0, 200, 50):
            parent, child = np.max(memory[first : first + 50], axis=0)
            print(f"  slides {first + 1} on: {parent:.0f} MB, and {child:.0f} MB in the child")
        rng = np.random.default_rng(0)
        for kill in range(10):
            how = signal.SIGINT if kill % 3 == 2 else signal.SIGKILL
            stop_after(start(slides, out), 15, rng.uniform(0, 0.4), how)
            print(f"{how.name}: {check_whole(out)} whole folders")
        for run in ("The last run", "A run with nothing to do"):
            began = time.time()
            start(slides, out).communicate()
            print(f"{run}: {time.time() - began:.0f} s")
        same = (out / "scores.csv").read_bytes() == (clean / "scores.csv").read_bytes()
        print(f"The same table: {same}; left behind: {len(list(out.glob('.ki67qp-*')))}")
        print(pd.read_csv(out / "scores.csv")["status"].value_counts().to_dict())


if __name__ == "__main__":
    main()
