"""Put an image's results in place. Only the process that runs the cohort does this."""

from functools import partial
from pathlib import Path

from ..outputs.folder import Input, OutputFolder
from ..qupath.objects import QuPathImage
from ..qupath.tma import core_rows, patient_rows
from ..qupath.writeback import WriteBack
from ..reading import tell
from .jobs import Outcome
from .task import Scored


def save(path: Path, image: Input | QuPathImage, scored: Scored, output: OutputFolder) -> Outcome:
    """The files, and then the objects in QuPath. A dry run has nothing staged."""
    tell(scored.remarks)
    named = image if isinstance(image, Input) else image.input
    folder, message = scored.staged and output.save(named, scored.staged), scored.message
    if scored.reviewed and isinstance(image, QuPathImage):
        back, review = WriteBack(*scored.reviewed), scored.reviewed.review
        if folder:
            image.write(back.changes())
            if review.snapshot.cores:
                patients = partial(patient_rows, least_nuclei=review.choice.least_nuclei)
                output.put_cores(named, core_rows(back), patients)
        message += (
            f"; {'wrote' if folder else 'would write'} annotations: {len(back.annotations):,}"
        )
        message += f", hotspots: {len(back.hotspots)}, nuclei: {len(back.nucleus_rows):,}"
        message += f"; kept {review.corrections:,} corrected" if review.corrections else ""
    return Outcome(path, folder, scored.index_percent, message)
