"""Fetches a benchmark from the Hugging Face Hub once, checks it, and caches it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

lazy from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from sr2_jax.errors import UserError
from sr2_jax.tasks.examples import Examples

WAY_OUT = (
    "Set data.path to a copy on disk (--config.data.path=FOLDER), "
    "or try the laptop recipe, which generates its puzzles."
)
Reader = Callable[[Path], Examples]


@dataclass(frozen=True)
class PublishedFile:
    """One split of a benchmark on the Hub."""

    repository: str
    filename: str
    puzzles: int
    fingerprint: str | None = None

    def matches(self, examples: Examples) -> bool:
        same_size = examples.groups == self.puzzles
        return same_size and self.fingerprint in (None, examples.fingerprint())


def download(file: PublishedFile, read: Reader) -> Examples:
    # Behind a mirror this is often set to decades, which overflows the HTTP client's timer.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    cached = try_to_load_from_cache(file.repository, file.filename, repo_type="dataset")
    if isinstance(cached, str):
        try:
            return _checked(read, file, Path(cached))
        except UserError:
            pass  # Damaged on disk: fetch it again.
    try:
        path = hf_hub_download(
            file.repository, file.filename, repo_type="dataset", force_download=bool(cached)
        )
    except Exception as error:  # The Hub's errors and its HTTP client's share no base class.
        raise UserError(
            f"Could not download {file.filename} of {file.repository} "
            f"({type(error).__name__}).\n{WAY_OUT}"
        ) from error
    return _checked(read, file, Path(path))


def _checked(read: Reader, file: PublishedFile, path: Path) -> Examples:
    try:
        examples = read(path)
    except UserError as error:
        raise UserError(f"The download is damaged. {error}\n{WAY_OUT}") from error
    if not file.matches(examples):
        raise UserError(
            f"The downloaded {file.filename} of {file.repository}, with {len(examples):,} puzzles, "
            f"is not the published one of {file.puzzles:,}.\n{WAY_OUT}"
        )
    return examples
