"""The mean and deviation of each figure over the cases, and between groups of them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import scipy  # which loads `stats` only when it is used

from ..errors import Ki67Error

COMPARED = ("dice", "iou", "ppv", "npv", "tpr", "tnr", "f1", "difference", "absolute_error")
USUAL = ("cohort", "grade")
COLUMNS = ("by", "group", "figure", "cases", "mean", "sd", "test", "p")
MOST_GROUPS = 50


def group_table(cases: pd.DataFrame, facts: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """`facts` has a row of text for each case. Without `by`, its `USUAL` columns are taken."""
    figures = cases.filter(COMPARED).astype(float).dropna(axis=1, how="all")
    titles = {title.strip().casefold(): title for title in facts}
    rows = list(_rows(figures, "", pd.Series("all", cases.index)))
    for name in by or [name for name in USUAL if name in titles]:
        if (title := titles.get(name.strip().casefold())) is None:
            remedy = f"Give one of {', '.join(facts)}" if titles else "Give a --table that has it"
            raise Ki67Error(name, "the cases have no such column", remedy)
        texts = facts[title].fillna("").astype(str).str.strip()
        labels = texts.groupby(texts.str.casefold()).transform("first")  # G1 and g1 are one
        if labels.nunique() > MOST_GROUPS:
            raise Ki67Error(name, f"it has over {MOST_GROUPS} values", "Give a column of groups")
        rows += _rows(figures, title, labels.where(labels != ""))
    return pd.DataFrame(rows, columns=COLUMNS)


def _rows(figures: pd.DataFrame, by: str, labels: pd.Series) -> Iterator[tuple[Any, ...]]:
    for figure, column in figures.items():
        groups = dict(list(column.dropna().groupby(labels)))
        test = between_groups(list(groups.values()))
        for label, own in groups.items():
            yield by, label, figure, len(own), own.mean(), own.std(), *test


def between_groups(groups: list[pd.Series]) -> tuple[str, float]:
    """A test by ranks, as these figures are bounded and skewed, and its two-sided p."""
    if len(groups) < 2 or pd.concat(groups).nunique() < 2:
        return "", math.nan
    if len(groups) == 2:
        return "Mann-Whitney", float(scipy.stats.mannwhitneyu(*groups).pvalue)
    return "Kruskal-Wallis", float(scipy.stats.kruskal(*groups).pvalue)
