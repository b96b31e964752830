"""Slides of any size, made of the `mist` Ki-67 fields."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile
from PIL import Image

FIELD_PX, MPP, TILE_PX = 1024, 0.4661, 256
GLASS = (241, 241, 241)


def write_mosaic(
    shared: Path,
    path: Path,
    size_px: tuple[int, int],
    *,
    zoom: int = 1,
    tissue_mm2: float = math.inf,
    levels: int = 3,
    strips: bool = False,
) -> Path:
    """A JPEG pyramid at 20x times `zoom`, with the tissue as a disc of whole fields."""
    fields = [Image.open(file) for file in sorted(shared.glob("data/mist/ki67-*.jpg"))]
    fields.append(Image.new("RGB", (FIELD_PX, FIELD_PX), GLASS))
    row, column = np.indices([math.ceil(side / FIELD_PX / zoom) for side in size_px[::-1]])
    rank = (
        np.hypot(row - row.mean(), column - column.mean())
        .argsort(None)
        .argsort()
        .reshape(row.shape)
    )
    which = np.where(rank < tissue_mm2 / (FIELD_PX * MPP / 1000) ** 2, (3 * row + column) % 10, -1)

    @cache
    def scaled(field: int, side: int) -> np.ndarray:
        return np.asarray(fields[field].resize((side, side)))

    @cache
    def encoded(side: int, top: int, left: int, *grid: tuple[int, ...]) -> bytes:
        rows = [
            [scaled(n, side)[top : top + TILE_PX, left : left + TILE_PX] for n in r] for r in grid
        ]
        rgb = np.vstack([np.hstack(own) for own in rows])
        return simplejpeg.encode_jpeg(rgb, 80, colorsubsampling="420")

    def tiles(side: int, width: int, height: int) -> Iterator[bytes]:
        count, padded = max(1, TILE_PX // side), np.pad(which, (0, TILE_PX), constant_values=-1)
        for y in range(0, height, TILE_PX):
            for x in range(0, width, TILE_PX):
                grid = padded[y // side :, x // side :][:count, :count]
                yield encoded(side, y % side, x % side, *map(tuple, grid.tolist()))

    def bands(side: int, width: int, height: int) -> Iterator[bytes]:
        for y in range(0, height, 64):
            parts = [scaled(n, side)[y % side :][: min(64, height - y)] for n in which[y // side]]
            rgb = np.ascontiguousarray(np.hstack(parts)[:, :width])
            yield simplejpeg.encode_jpeg(rgb, 80, colorsubsampling="420")

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for level in range(levels):
            width, height = (side // 4**level for side in size_px)
            tiff.write(
                (bands if strips else tiles)(FIELD_PX * zoom // 4**level, width, height),
                shape=(height, width, 3),
                dtype=np.uint8,
                **({"rowsperstrip": 64} if strips else {"tile": (TILE_PX, TILE_PX)}),
                compression="jpeg",
                subfiletype=min(level, 1),
                resolution=(1e4 * zoom / MPP / 4**level,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )
    return path
