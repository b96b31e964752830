"""The scores and grades that each protocol names."""

from fractions import Fraction
from typing import Any, Protocol

import numpy as np

from .counted import Circle, Counted
from .ikwg import GlobalScore
from .interval import wilson_interval
from .rules import CUTOFFS, Rules

NAMED = (
    *("protocol", "spans_cutoff", "ikwg_category", "ikwg_weighted_percent"),
    *("ikwg_unweighted_percent", "who_grade", "h_score", "allred"),
)
WHO_NUCLEI = 500


class Scored(Protocol):
    """What a result has worked out, each only when it is asked for."""

    @property
    def index_percent(self) -> float | None: ...
    @property
    def interval_percent(self) -> tuple[float, float] | None: ...
    @property
    def hotspots(self) -> list[Circle]: ...
    @property
    def ikwg(self) -> GlobalScore | None: ...


def named_scores(rules: Rules, counted: Counted, scored: Scored) -> dict[str, Any]:
    """Those of other protocols are None, as a breast tumour has no neuroendocrine grade."""
    named: dict[str, Any] = dict.fromkeys(NAMED) | {"protocol": rules.protocol}
    if scored.index_percent is None or scored.interval_percent is None:
        return named
    intervals = [scored.interval_percent]
    if rules.protocol == "breast":
        named["ikwg_category"] = ikwg_category(scored.index_percent)
        if scored.ikwg:
            named["ikwg_weighted_percent"] = scored.ikwg.weighted_percent
            named["ikwg_unweighted_percent"] = scored.ikwg.unweighted_percent
    elif rules.protocol == "receptor":
        grade = np.digitize(counted.table["dab_od"], rules.intensity_od, right=True) + 1
        grades = np.bincount(grade * counted.positive, minlength=4).tolist()
        named |= {"h_score": h_score(grades), "allred": allred(grades)}
    elif scored.hotspots and (count := scored.hotspots[0].count).total >= WHO_NUCLEI:
        named["who_grade"] = who_grade(count.percent)
        intervals.append(wilson_interval(count.percent / 100, count.total))
    spanned = [
        f"{cutoff.percent:g} %"
        for cutoff in rules.cutoffs
        if any(cutoff.passed_by(high) and not cutoff.passed_by(low) for low, high in intervals)
    ]
    return named | {"spans_cutoff": " and ".join(spanned) or None}


def ikwg_category(percent: float) -> str:
    """
    >>> [ikwg_category(percent) for percent in (5, 5.04, 5.05, 29.9, 30)]
    ['low', 'low', 'intermediate', 'intermediate', 'high']
    """
    low, _, high = CUTOFFS["breast"]
    return ("low", "intermediate", "high")[low.passed_by(percent) + high.passed_by(percent)]


def who_grade(percent: float) -> str:
    """
    >>> [who_grade(percent) for percent in (2.8, 3, 20, 20.2)]
    ['G1', 'G2', 'G2', 'G3']
    """
    return f"G{1 + sum(cutoff.passed_by(percent) for cutoff in CUTOFFS['neuroendocrine'])}"


def h_score(grades: list[int]) -> float:
    """From the counts of negative, weak, moderate and strong nuclei.

    >>> h_score([40, 30, 20, 10])
    100.0
    """
    return 100 * _summed(grades) / sum(grades)


def allred(grades: list[int]) -> int:
    """As QuPath has it, from the same counts.

    >>> allred([100, 0, 0, 0]), allred([999, 1, 0, 0]), allred([90, 0, 10, 0]), allred([1, 0, 0, 2])
    (0, 2, 5, 8)
    """
    if not (stained := sum(grades[1:])):
        return 0
    share, mean = Fraction(stained, sum(grades)), Fraction(_summed(grades), stained)
    proportion = 1 + sum(share >= Fraction(limit) for limit in ("1/100", "1/10", "1/3", "2/3"))
    return proportion + 1 + sum(mean > Fraction(limit) for limit in ("5/3", "7/3"))


def _summed(grades: list[int]) -> int:
    return sum(grade * count for grade, count in enumerate(grades))
