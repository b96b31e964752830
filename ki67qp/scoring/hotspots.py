"""Find the circles with the highest index, exactly."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from .circles import Circles, Rows
from .counted import Circle, Counted
from .rules import Rules

# The staircases that bound a circle ever more closely, before it is counted.
STEPS = (2, 3, 6, 12, 24, 48)
# So few circles are sooner counted than bounded.
FEW = 400


def find_hotspots(counted: Counted, rules: Rules) -> list[Circle]:
    """No circle pools separate pieces of tissue."""
    radius = rules.hotspot_mm2 and 1000 * math.sqrt(rules.hotspot_mm2 / math.pi) / counted.mpp
    pieces = [
        Circles(counted.points[rows], counted.positive[rows], rules.hotspot_nuclei, radius)
        for rows in counted.by_piece.values()
        if len(rows) >= rules.hotspot_nuclei
    ]
    return list(islice(hottest(pieces), rules.hotspots)) if pieces else []


def hottest(pieces: list[Circles]) -> Iterator[Circle]:
    """The hottest circle, then each time the hottest that overlaps none before it.

    Every circle gets a bound, and only those whose bound beats the best so far get a closer one.

    >>> next(hottest([Circles(np.arange(9) + 0j, np.arange(9) > 5, 3)]))
    Circle(x=7.0, y=0.0, radius_px=1.0, positive=3, negative=0)
    """
    starts = np.cumsum([0, *(len(piece.points) for piece in pieces)])
    centres = np.concatenate([piece.points for piece in pieces])
    # Each circle's share is a bound until it is counted, and -1 once it is out.
    shares, level = np.ones(len(centres)), np.zeros(len(centres), np.int8)
    counted = np.zeros((3, len(centres)))
    room = np.full(len(centres), np.inf)  # to the edge of the nearest circle given

    def refine(rows: Rows, at: int) -> None:
        parts = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        for piece, start, own in zip(pieces, starts, parts, strict=False):
            if len(own) > FEW and at < len(STEPS):
                shares[own] = np.minimum(shares[own], piece.at_most(own - start, STEPS[at]))
                level[own] += 1
            elif len(own):
                counted[:, own] = brown, total, radius = piece.measure(own - start)
                fits = (total >= piece.count) & (radius < room[own])
                shares[own] = np.where(fits, brown / total, -1)
                level[own] = len(STEPS) + 1

    for at in range(2):
        refine(np.flatnonzero(level == at), at)
    batch = FEW
    while True:
        known = np.where(level > len(STEPS), shares, -1)
        best = int(known.argmax())
        if len(rivals := np.flatnonzero(shares > known[best])):
            if len(rivals) > batch:
                rivals = np.sort(rivals[np.argsort(-shares[rivals], kind="stable")[:batch]])
            for at in range(len(STEPS) + 1):
                refine(rivals[(level[rivals] == at) & (shares[rivals] > known[best])], at)
            batch *= 8
        elif known[best] < 0:
            return
        else:
            centre, (brown, total, radius) = complex(centres[best]), counted[:, best].tolist()
            yield Circle(centre.real, centre.imag, radius, int(brown), int(total - brown))
            room = np.minimum(room, np.abs(centres - centre) - radius)
            shares[room <= counted[2]] = -1
            batch = FEW
