"""Draw where a result agrees with the pathologist."""

import cv2
import numpy as np
import shapely
import simplejpeg
from PIL import Image

from ..maps import Picture
from ..outputs.geojson import AGREEMENT
from ..outputs.overlay import draw_overlay
from ..outputs.sheet import Sheet, captioned, rings_of
from ..results import Result
from .case import Backdrop, Case

SIDE_PX, OPACITY = 1200, 0.45
_MARKS = {"matched": "tp", "extra": "fp", "missed": "fn"}


def backdrop(picture: Picture | None) -> Backdrop | None:
    """Small enough to keep for each of many cases."""
    if picture is None:
        return None
    sheet = Sheet.fitted(picture, SIDE_PX)
    return Backdrop(simplejpeg.encode_jpeg(sheet.rgb, 88), picture.origin, 1 / sheet.scale)


def draw_case(case: Case) -> Image.Image | None:
    """The map of its regions and marks; or with only a score, its overlay, if it has one."""
    if isinstance(case.picture, Result):
        return draw_overlay(case.picture)
    if not (case.overlap or case.matches):
        if case.picture and not isinstance(case.picture, Backdrop) and case.picture.exists():
            with Image.open(case.picture) as overlay:
                return overlay.convert("RGB")
        return None
    sheet = Sheet(_picture(case), 1)
    rgb, key = sheet.rgb, {}
    if case.overlap:
        tinted = rgb.copy()
        for part, shape in case.overlap.shapes.items():
            name, key[name] = AGREEMENT[part]
            sheet.fill(tinted, rings_of(shape), key[name])
        opacity = OPACITY / 2 if case.matches else OPACITY
        cv2.addWeighted(rgb, 1 - opacity, tinted, opacity, 0, rgb)
    radius = max(1, round(2 / (case.mpp or 1) * sheet.scale))
    for kind, part in _MARKS.items() if case.matches else ():
        key[f"{kind.title()} nucleus"] = colour = AGREEMENT[part][1]
        places = np.vstack([getattr(matches, kind) for matches in case.matches.values()])
        x, y = sheet.placed(places).astype(int).T
        dots, (height, width) = sheet.blank(), rgb.shape[:2]
        dots[y.clip(0, height - 1), x.clip(0, width - 1)] = 1
        for grown, ink in [(radius + 1, (0, 0, 0))] * (radius > 2) + [(radius, colour)]:
            disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * grown - 1,) * 2)
            rgb[cv2.dilate(dots, disc) > 0] = ink
    return captioned(
        Image.fromarray(rgb), f"{case.name}. Research use only.", key, 14 if len(key) > 4 else 22
    )


def _picture(case: Case) -> Picture:
    """The image, or else white under all that is drawn."""
    if isinstance(case.picture, Backdrop):
        return Picture(simplejpeg.decode_jpeg(case.picture.jpeg), *case.picture[1:])
    shapes = list(case.overlap.shapes.values()) if case.overlap else []
    marks = [places for matches in case.matches.values() for places in matches]
    points = np.vstack([shapely.get_coordinates(shapes), *marks])
    if not len(points):
        return Picture(np.full((1, 1, 3), 255, np.uint8), (0, 0), 1)
    downsample = max(1e-3, float(np.ptp(points, axis=0).max())) / (SIDE_PX - 20)
    width, height = (np.ptp(points, axis=0) / downsample).astype(int) + 20
    x, y = (points.min(axis=0) - 10 * downsample).tolist()
    return Picture(np.full((height, width, 3), 255, np.uint8), (x, y), downsample)
