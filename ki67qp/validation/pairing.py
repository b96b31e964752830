"""Find the case that a file or a table's row is named after."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from ..reading import SUFFIXES
from ..slides.opening import SUFFIXES as IMAGE_SUFFIXES

_SUFFIX = re.compile(f"({'|'.join(map(re.escape, (*SUFFIXES, *IMAGE_SUFFIXES, '.ome')))})$")
# What QuPath, Cell Counter and people add to an image's name.
_ADDED = re.compile(r"^cellcounter_|[-_. ]+(points|masks?|labels?|annotations?|rois?)$")


def _forms(name: str, *endings: re.Pattern[str]) -> list[str]:
    """The name, the same in one letter case, and then with ever fewer endings."""
    forms = [name, unicodedata.normalize("NFC", name).strip().casefold()]
    while ending := next((one for one in endings if one.search(forms[-1])), None):
        forms.append(ending.sub("", forms[-1]))
    return forms


def finder(names: Sequence[str]) -> Callable[[str], list[int]]:
    """Gives the places of the names that fit another best. Several mean that it is in doubt.

    >>> find = finder(["a.svs", "a.ndpi", "b.ome.tif", "b_mask.png"])
    >>> find("A.ndpi.ndpa"), find("a.xml"), find("B.ome.tif-points.tsv"), find("c")
    ([1], [0, 1], [2], [])
    """
    known: dict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(names):
        for form in set(_forms(name, _SUFFIX)):
            known[form].append(place)
    return lambda name: next((known[f] for f in _forms(name, _SUFFIX, _ADDED) if f in known), [])
