"""A result as the model gave it, kept so that it can be counted again without a network."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
import simplejpeg

from ..counts import NUCLEUS_CLASSES
from ..errors import OutputError
from ..maps import Heatmap, Picture
from ..results import Result


def store(result: Result, settings: dict[str, Any], path: Path) -> None:
    """Write arrays and JSON, and nothing that loading would run."""
    picture, tissue, codes = result.picture, result.tissue, result.nuclei["class"].cat.codes
    head = {
        "settings": settings,
        "fields": [result.image, result.mpp, dict(result.provenance), result.image_flags],
        "areas": shapely.to_wkb([result.tumour, result.roi], hex=True).tolist(),
        "frames": [[frame.origin, frame.downsample] for frame in (picture, tissue)],
        "circles": result.circles is not None,
        "artefacts": {kind: area.wkb_hex for kind, area in result.artefacts.items()},
    }
    arrays = {
        "head": np.frombuffer(json.dumps(head).encode(), np.uint8),
        "nuclei": result.nuclei.assign(**{"class": codes}).to_records(index=False),
        "picture": np.frombuffer(simplejpeg.encode_jpeg(picture.rgb, 92), np.uint8),
        "tissue": tissue.values,
    }
    for name, array in arrays.items():
        # Only the mask and the text shrink enough to be worth the time.
        how = zipfile.ZIP_DEFLATED if name in ("head", "tissue") else zipfile.ZIP_STORED
        with (
            zipfile.ZipFile(path, "a", how, compresslevel=1) as archive,
            archive.open(f"{name}.npy", "w", force_zip64=True) as member,
        ):
            np.save(member, array)


def load_stored(path: Path) -> tuple[Result, dict[str, Any]]:
    """The result, with no stages and empty `circles` if it had any, and the settings."""
    try:
        with np.load(path) as arrays:
            head, nuclei = json.loads(arrays["head"].tobytes()), pd.DataFrame(arrays["nuclei"])
            picture = Picture(simplejpeg.decode_jpeg(arrays["picture"]), *head["frames"][0])
            tissue = Heatmap(arrays["tissue"], *head["frames"][1])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise OutputError(path, f"it cannot be read ({error})", "Score the image again") from error
    nuclei["class"] = pd.Categorical.from_codes(nuclei["class"], NUCLEUS_CLASSES)
    (image, mpp, provenance, flags), (tumour, roi) = head["fields"], shapely.from_wkb(head["areas"])
    result = Result(
        *(image, mpp, nuclei, tumour, roi, picture, provenance, tissue, tuple(flags)),
        circles=pd.DataFrame() if head["circles"] else None,
        artefacts={k: shapely.from_wkb(area) for k, area in head.get("artefacts", {}).items()},
    )
    return result, head["settings"]
