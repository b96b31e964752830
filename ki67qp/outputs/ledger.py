"""Put files in place whole, and never over a file that ki67qp did not write.

Each folder has a ledger with the hashes of the files that ki67qp wrote there. A file that is not
in it, or that has been edited since, is someone else's.
"""

import hashlib
import json
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..errors import OutputError

LEDGER = ".ki67qp.json"


@dataclass
class Ledger:
    """The image that a folder is for, and the hashes that each of its files may have.

    `finished` stands for all that the files were made from, once nothing is left to do.
    """

    image: str | None = None
    files: dict[str, list[str]] = field(default_factory=dict)
    finished: str | None = None

    @classmethod
    def of(cls, folder: Path) -> "Ledger":
        path = folder / LEDGER
        try:
            return cls(**json.loads(path.read_bytes())) if path.exists() else cls()
        except (ValueError, TypeError) as error:
            raise OutputError(
                path, "the file is damaged", "Choose another output folder"
            ) from error

    def owns(self, path: Path) -> bool:
        return path.is_file() and sha256_of(path) in self.files.get(path.name, [])

    def save(self, staging: Path, folder: Path) -> None:
        (staging / LEDGER).write_text(json.dumps(asdict(self)), encoding="utf-8")
        (staging / LEDGER).replace(folder / LEDGER)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_writable(folder: Path, names: Iterable[str]) -> None:
    """Raise if one of these names is taken by someone else's file."""
    ledger = Ledger.of(folder)
    for path in (folder / name for name in names):
        if (path.exists() or path.is_symlink()) and not ledger.owns(path):
            cause = "ki67qp did not write this file, or it has been edited since"
            raise OutputError(path, cause, "Move it, or choose another output folder")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into an `OutputError`."""
    try:
        yield
    except OSError as error:
        cause = f"cannot write here ({error.strerror or error})"
        raise OutputError(path, cause, "Choose a writable folder with free space") from error


@contextmanager
def staging_in(parent: Path, prefix: str = ".ki67qp-") -> Iterator[Path]:
    """A hidden folder to write files in before they are published."""
    staging = parent / f"{prefix}{uuid.uuid4().hex}"
    with writing(parent):
        staging.mkdir(parents=True)  # not `tempfile`, whose folders only their owner can read
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def publish(
    staging: Path, folder: Path, image: str | None = None, drop: Collection[str] = ()
) -> None:
    """Move the staged files into `folder`, after removing ki67qp's own files named in `drop`.

    A new folder appears in one step. In an existing one each file is replaced in one step, and
    the ledger first accepts both versions, so that a run can always follow one that was killed.
    """
    new = {path.name: [sha256_of(path)] for path in sorted(staging.iterdir())}
    if not folder.exists():
        Ledger(image, new).save(staging, staging)
        staging.rename(folder)
        return
    check_writable(folder, new)
    old = Ledger.of(folder)
    both = {name: hashes + old.files.get(name, []) for name, hashes in new.items()}
    Ledger(image or old.image, old.files | both).save(staging, folder)
    kept = {name: hashes for name, hashes in old.files.items() if name not in drop}
    for name in drop:
        if old.owns(folder / name):
            (folder / name).unlink()
    for name in new:
        (staging / name).replace(folder / name)
    Ledger(image or old.image, kept | new).save(staging, folder)


def check_free(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise OutputError(path, "the file exists", "Choose another name for the new model")


def write_new(path: Path, content: bytes) -> None:
    """Write a model's file whole, and never over another."""
    with staging_in(path.parent) as staging:
        (staging / path.name).write_bytes(content)
        check_free(path)
        (staging / path.name).rename(path)
