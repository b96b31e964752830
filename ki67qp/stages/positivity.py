"""Tell stained nuclei from unstained ones, by their DAB against the slide's own range."""

import numpy as np
from numpy.typing import NDArray

# Unstained nuclei differ by this much DAB through colour and compression alone.
NOISE = 0.04
# The range that is assumed where there are only faint nuclei, or no stained ones.
LEAST_RANGE = 0.3
# Where the model is this sure that a nucleus is unstained, its brown is a fold or a neighbour's.
# It is this low because the model's opinion of faint nuclei depends on the scanner.
LEAST_PROBABILITY = 0.001
# Without a model's opinion, this much more DAB than the palest nuclei have marks the stained end.
PLAINLY_STAINED = 0.25


def slide_threshold(
    dab: NDArray[np.floating], probability: NDArray[np.floating], share: float
) -> float:
    """The density at `share` of the way from unstained to strongly stained nuclei, plus noise.

    A scanner's contrast and the strength of a staining run stretch this range as a whole, so the
    same nuclei pass. `probability` is the model's, and only has to find the two ends.

    Examples
    --------
    >>> dab, stained = np.array([0.1, 0.1, 2.1]), np.array([0, 0, 1])
    >>> slide_threshold(dab, stained, 0.2), slide_threshold(dab / 2, stained, 0.2)
    (0.54, 0.29)
    """
    stained = probability > 0.5
    if np.isnan(probability).any():
        stained = dab > np.percentile(dab, 5) + PLAINLY_STAINED
    unstained = 0 if stained.all() else np.median(dab[~stained])
    strong = np.percentile(dab[stained], 90) if stained.any() else unstained
    return round(float(unstained + NOISE + share * max(strong - unstained, LEAST_RANGE)), 3)


def is_stained(
    dab: NDArray[np.floating], probability: NDArray[np.floating], threshold: float
) -> NDArray[np.bool_]:
    """Which nuclei pass a `slide_threshold`. A `probability` of NaN is no opinion."""
    return (dab > threshold) & ~(probability <= LEAST_PROBABILITY)
