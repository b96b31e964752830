"""Give annotations the classes that a user asks for, in QuPath's spelling."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from unicodedata import normalize

from ..errors import RegionError
from .annotation import Annotation
from .classes import class_parts
from .collection import Annotations

UNCLASSIFIED = "unclassified"
_NAMES = ("Tumor", "Stroma", "Immune cells", "Necrosis", "Positive", "Negative", "Ignore*")
_SPELLING = {class_parts(name)[0]: name for name in _NAMES}
# What a key may stand for. It takes the first sense that the file has a use for, so that "2" is
# not both the layer of that name and the second layer.
_SENSES: tuple[Callable[[Annotation], tuple[str | None, ...]], ...] = (
    lambda one: (one.class_name,),
    lambda one: one.keys,
    lambda one: () if (one.name or "").isdigit() else (one.name,),
    lambda one: () if one.class_name else (UNCLASSIFIED,),
)


def spelled(name: str | None) -> str | None:
    """
    >>> spelled("TUMOUR:positive."), spelled(" my  class "), spelled(" ")
    ('Tumor: Positive', 'my class', None)
    """
    parts = (" ".join(part.split()) for part in normalize("NFC", name or "").split(":"))
    plain = ((class_parts(normalize("NFKC", part).strip(".\0"))[0], part) for part in parts if part)
    return ": ".join(_SPELLING.get(*pair) for pair in plain) or None


def mapped(read: Annotations, classes: Mapping[str, str]) -> Annotations:
    """Keys are classes, layer or type numbers, colours as #rrggbb, names, or `unclassified`."""
    shapes = [replace(one, class_name=spelled(one.class_name)) for one in read]
    wanted: dict[str, str | None] = {}
    for key, name in classes.items():
        if wanted.setdefault(_folded(str(key)), spelled(name)) != spelled(name):
            raise RegionError(read.source, f"{key!r} is mapped to two classes", "Give it one")
    chosen: dict[int, str | None] = {}
    for sense in _SENSES:
        used = set()
        for index, one in enumerate(shapes if wanted else ()):
            for key in (_folded(label) for label in sense(one) if label):
                if key in wanted:
                    chosen.setdefault(index, wanted[key])
                    used.add(key)
        wanted = {key: name for key, name in wanted.items() if key not in used}
    for index, new in chosen.items():
        shapes[index] = replace(shapes[index], class_name=new)
    unused = tuple(str(key) for key in classes if _folded(str(key)) in wanted)
    return replace(read, shapes=tuple(shapes), unused_keys=unused)


def _folded(label: str) -> str:
    return ":".join(class_parts(spelled(label)))
