"""Local paths, and files that are written whole or not at all."""

import json
import os
from pathlib import Path
from typing import Any

from sr2_jax.errors import UserError


def shipped(folder: str) -> Path:
    """A top-level folder of the repository: inside the package once installed, else beside it."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def local_path(path: str | Path) -> Path:
    if "://" in str(path):
        raise UserError(f"{path} is not a local path, and only local paths are supported.")
    return Path(path).expanduser().absolute()


def write_whole(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, "utf-8")
    partial.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}.") from error
