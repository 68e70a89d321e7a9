"""Local and gs:// paths, and files that are written whole or not at all."""

import csv
import functools
import importlib.util
import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO, cast

lazy import fsspec
lazy from etils import epath

from sr2_jax.errors import UserError

MAX_FILE_BYTES = 4 * 2**30  # All 3.8 million Sudoku-Extreme training puzzles take under 1 GB.


def shipped(folder: str) -> Path:
    """A top-level folder of the repository: inside the package once installed, else beside it."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sr2-jax"


def is_remote(path: str | Path) -> bool:
    return "://" in str(path)


def local_path(path: str | Path) -> Path:
    if is_remote(path):
        raise UserError(f"{path} is not a local path. Only a run's folder may be on gs://.")
    return Path(path).expanduser().absolute()


def any_path(path: str | Path) -> Path:
    """A local path, or one in a bucket that answers to the methods of Path that we call."""
    if not str(path).startswith("gs://"):
        return local_path(path)
    _check_bucket("/".join(str(path).split("/")[:3]))
    return cast(Path, epath.Path(path))


@functools.cache
def _check_bucket(bucket: str) -> None:
    """Or gcsfs, asked for a folder in a misspelt bucket, would create the bucket."""
    if importlib.util.find_spec("gcsfs") is None:
        raise UserError(f'{bucket} needs an extra: pip install "sr2-jax[gcs]"')
    # By default it remembers listings for ever, and so misses what other processes write.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    try:
        fsspec.filesystem("gcs").info(bucket)
    except Exception as error:  # Its errors and its HTTP client's share no base class.
        raise UserError(f"The bucket {bucket} cannot be reached: {error!r}.") from error


def move(source: Path, target: Path) -> None:
    """A file or a folder. A bucket has no folders to rename."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if not is_remote(source):
        source.rename(target)
    elif source.is_dir():
        for child in list(source.iterdir()):
            move(child, target / child.name)
    else:
        cast(Any, source).copy(target)
        source.unlink()


def picture_path(name: str | Path) -> Path:
    path = local_path(name)
    if path.suffix.lower() not in (".png", ".gif") or not path.parent.is_dir():
        raise UserError(f"A picture needs a .png or .gif file in a folder that exists, not {name}.")
    return path


def check_size(file: Path, limit: int = MAX_FILE_BYTES) -> None:
    if file.stat().st_size > limit:
        raise UserError(f"{file} is over the limit of {limit / 2**30:g} GB for a file.")


def open_text(path: Path | int) -> TextIO:
    """A stray byte does no harm in a comment, and in a puzzle it is reported with its line."""
    return open(path, encoding="utf-8-sig", errors="replace", newline="", closefd=path != 0)


def write_whole(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    data = content.encode() if isinstance(content, str) else content
    if is_remote(path):
        path.write_bytes(data)  # A bucket shows an object only once it is whole.
        return
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error


def write_figure(path: Path, figure: Any, dpi: int) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:], dpi=dpi)
    write_whole(path, picture.getvalue())


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    """A spreadsheet would run a cell that starts like a formula, so that gets a leading quote."""
    out, formula = io.StringIO(), re.compile(r"\s*[=+\-@]")
    csv.writer(out, lineterminator="\n").writerows(
        [f"'{cell}" if formula.match(cell) else cell for cell in row] for row in rows
    )
    return out.getvalue()


def read_rows(path: Path) -> list[dict[str, Any]]:
    """JSON lines, without a last one that a kill cut short."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines]
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}. Move it away to go on.") from error
