"""Put the Groovy scripts where QuPath lists them."""

import json
import sys
from os import PathLike
from pathlib import Path

from ..errors import OutputError
from ..models import shipped
from ..outputs.ledger import publish, staging_in

LIBRARY = "Ki67qp.groovy"


def install_scripts(folder: str | PathLike[str] | None = None) -> Path:
    """Write the scripts, set to run this Python, into `folder`/ki67qp, and return that.

    `folder` is QuPath's user scripts folder, or a project's `scripts`. By default it is that of the
    newest QuPath under `~/QuPath`. A script that has been edited there is not replaced.
    """
    if folder is None:
        users = sorted(Path.home().glob("QuPath/v[0-9]*"))
        if not users:
            remedy = "Give QuPath's scripts folder, or the folder `scripts` of a project"
            raise OutputError(Path.home() / "QuPath", "QuPath has no user folder here", remedy)
        folder = users[-1] / "scripts"
    target = Path(folder).absolute() / "ki67qp"
    # QuPath lists each .groovy file as a script, so the library gets another suffix.
    library = target / "Ki67qp.library"
    with staging_in(target.parent) as staging:
        for source in (shipped("default").parents[1] / "groovy").glob("*.groovy"):
            text = source.read_text("utf-8")
            for name, path in {"@PYTHON@": sys.executable, "@LIBRARY@": library}.items():
                text = text.replace(name, _in_groovy(str(path)))
            (staging / (library.name if source.name == LIBRARY else source.name)).write_text(
                text, "utf-8"
            )
        publish(staging, target)
    return target


def _in_groovy(text: str) -> str:
    """The inside of a single-quoted string, in ASCII, which is the same in any encoding."""
    return json.dumps(text)[1:-1].replace("'", "\\'")
