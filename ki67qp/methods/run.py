"""Run a method on a scene, and record how."""

from pathlib import Path

from ..results import FORMAT_VERSION, Result, __version__
from .quality import flags_of, measures_of
from .scene import Method, Scene


def score_scene(scene: Scene, method: Method, mpp_source: str) -> Result:
    found, slide = method(scene), scene.slide
    quality = measures_of(scene, found)
    provenance = {
        "format_version": FORMAT_VERSION,
        "ki67qp_version": __version__,
        **found.record,
        "mpp": slide.mpp,
        "mpp_source": mpp_source,
        "size_px": list(slide.box[2:]),
        "background_rgb": scene.survey.background.tolist(),
        "quality": quality,
        "roi_wkt": None if scene.roi is None else scene.roi.wkt,
    }
    return Result(
        image=Path(slide.source).name,
        mpp=slide.mpp,
        nuclei=found.nuclei,
        tumour=found.tumour,
        roi=scene.roi,
        picture=scene.picture,
        provenance=provenance,
        tissue=scene.survey.tissue_map,
        image_flags=scene.survey.flags + found.flags + flags_of(quality),
        tumour_map=found.tumour_map,
        stages=found.stages,
        circles=found.circles,
        artefacts=found.artefacts.within(scene.limit),
    )
