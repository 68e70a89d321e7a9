"""Pictures with one label each (the paper's Appendix E). Class i is token i + 1."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy from PIL import Image, ImageOps

from sr2_jax.errors import UserError
from sr2_jax.paths import as_csv, open_text, write_whole
from sr2_jax.settings import Data, Settings
from sr2_jax.tasks.built_folder import MAX_VOCABULARY
from sr2_jax.tasks.examples import GENERATED, Answers, Examples, Question, Split
from sr2_jax.tasks.splits import FileTask, existing

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".pgm", ".ppm"}
MAX_BYTES = 16 * 2**30  # Of a split, once resized. CUB-200-2011 at 224 pixels takes 0.9 GB.
MAX_PATCHES = 4096
SHAPES = ["across", "disc", "down", "ring"]


class Images(FileTask):
    name = "images"
    pixels = True
    suffixes = ("",)

    classes: list[str] = []
    side = 0

    @property
    def vocabulary(self) -> int:
        return len(self.classes) + 1

    def state(self) -> dict[str, Any]:
        return {"classes": self.classes, "side": self.side}

    def restored(self, state: dict[str, Any]) -> Self:
        task = self._copy()
        task.classes, task.side = state["classes"], state["side"]
        return task

    def check_settings(self, settings: Settings) -> None:
        super().check_settings(settings)
        side, patch = settings.data.side, settings.model.patch
        if side % patch or (side // patch) ** 2 > MAX_PATCHES:
            raise UserError(
                f"model.patch={patch} must cut data.side={side} into whole patches, "
                f"{MAX_PATCHES:,} at most."
            )
        if settings.model.guesses:
            raise UserError("model.guesses needs an answer of many cells; an image has one label.")

    def fitted(self, data: Data) -> Self:
        if self.classes or not data.path:
            return self
        if data.path == GENERATED:
            return self.restored({"classes": SHAPES, "side": data.side})
        path = existing(data.path)
        classes = sorted({name for _, name in _listing(self.find(path, "train") or path)})
        if not 2 <= len(classes) < MAX_VOCABULARY:
            raise UserError(
                f"{path} has {len(classes)} classes. It should have a folder of pictures for each "
                f"of 2 to {MAX_VOCABULARY - 1:,} classes, or CUB-200-2011's own layout."
            )
        return self.restored({"classes": classes, "side": data.side})

    def is_lone(self, path: Path) -> bool:
        return self.find(path, "train") is None and self.find(path, "test") is None

    def split(self, data: Data, name: str, whole_file: bool = False) -> Split:
        if data.path not in ("", GENERATED) and _is_cub(path := Path(data.path)):
            return Split(self._decoded(path, _cub_listing(path, name)), f"{path.name}/{name}")
        return super().split(data, name, whole_file)

    def read(self, path: Path, data: Data) -> Examples:
        return self._decoded(path, _listing(path))

    def _decoded(self, folder: Path, listing: list[tuple[Path, str]]) -> Examples:
        size, tokens = 3 * self.side**2, {name: i for i, name in enumerate(self.classes, 1)}
        if not listing:
            raise UserError(f"{folder} has no folder of pictures.")
        if len(listing) * size > MAX_BYTES:
            raise UserError(f"{folder} is over the limit of 16 GB of pixels. Lower data.side.")
        for file, name in listing:
            if name not in tokens:
                raise UserError(f"{file} is of class {name!r}, which is not a training class.")
        with ThreadPoolExecutor() as pool:
            pictures = pool.map(self._pixels, (file for file, _ in listing))
            inputs = np.fromiter(pictures, np.dtype((np.uint8, size)), len(listing))
        return Examples.plain(inputs, np.array([[tokens[name]] for _, name in listing], np.uint16))

    def _pixels(self, file: Path) -> np.ndarray:
        """The central square, resized."""
        try:
            with Image.open(file) as image:
                image.draft("RGB", (self.side, self.side))  # A JPEG decodes faster when smaller.
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith("I"):  # 16 bits, which Pillow would clip and not scale.
                    upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
                return np.asarray(
                    ImageOps.fit(upright.convert("RGB"), (self.side, self.side))
                ).ravel()
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise UserError(f"{file} cannot be read as a picture: {error}.") from error

    def generate(self, rng: np.random.Generator, count: int, data: Data) -> Examples:
        """A bar, a disc or a ring, somewhere near the middle of noise."""
        axis, kind = np.linspace(-1, 1, self.side), rng.integers(len(SHAPES), size=count)
        inputs = rng.integers(96, size=(count, self.side, self.side, 3), dtype=np.uint8)
        for picture, shape in zip(inputs, kind, strict=True):
            y, x = np.meshgrid(*(axis - rng.uniform(-0.3, 0.3) for _ in "yx"), indexing="ij")
            picture[abs((y, np.hypot(y, x) / 2, x, np.hypot(y, x) - 0.6)[shape]) < 0.2] += 159
        return Examples.plain(inputs.reshape(count, -1), (kind[:, None] + 1).astype(np.uint16))

    def generated_name(self, data: Data) -> str:
        return "generated (four shapes)"

    def augment(
        self, rng: np.random.Generator, inputs: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Shifts by up to an eighth of the side. No flips, which would spoil digits."""
        side, reach = self.side, math.ceil(self.side / 8)
        margins = (0, 0), (reach, reach), (reach, reach), (0, 0)
        framed = np.pad(inputs.reshape(-1, side, side, 3), margins)
        corners = rng.integers(2 * reach + 1, size=(len(inputs), 2))
        moved = [p[y : y + side, x : x + side] for p, (y, x) in zip(framed, corners, strict=True)]
        return np.reshape(moved, inputs.shape), labels

    def to_text(self, tokens: np.ndarray) -> list[str]:
        names = ["?", *self.classes]
        return [names[row[0]] if len(row) == 1 else "a picture" for row in tokens]

    def write_predictions(self, folder: Path, examples: Examples, answers: Answers) -> None:
        rows = zip(self.to_text(examples.labels), self.to_text(answers.answers), strict=True)
        write_whole(folder / "predictions.csv", as_csv([("label", "prediction"), *rows]))

    def questions_at(self, path: Path) -> Iterator[Question]:
        for file in _pictures(path) if path.is_dir() else [path]:
            place = str(file.relative_to(path)) if path.is_dir() else ""
            try:
                yield Question(place, self._pixels(file))
            except UserError as error:
                yield Question(place, error=f"not a picture ({error.__cause__})")

    def show(self, puzzle: np.ndarray, answer: np.ndarray) -> str:
        return self.to_text(answer[None])[0]


def _pictures(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts)
    )


def _listing(folder: Path) -> list[tuple[Path, str]]:
    """Each picture, and its class."""
    if _is_cub(folder):
        return _cub_listing(folder, "train")
    classes = (c for c in sorted(folder.glob("*/")) if not c.name.startswith((".", "__MACOSX")))
    found = [(file, kind.name) for kind in classes for file in _pictures(kind)]
    # Mixed, so that `eval.limit` does not score the first classes alone.
    return [found[index] for index in np.random.default_rng(0).permutation(len(found))]


def _is_cub(folder: Path) -> bool:
    return (folder / "train_test_split.txt").exists()


def _cub_listing(folder: Path, split: str) -> list[tuple[Path, str]]:
    def table(name: str) -> dict[str, str]:
        with open_text(folder / name) as file:
            rows = (line.strip().partition(" ") for line in file if line.strip())
            return {key: value for key, _, value in rows}

    files, trains = table("images.txt"), table("train_test_split.txt")
    labels, classes = table("image_class_labels.txt"), table("classes.txt")
    try:
        chosen = [key for key in files if (trains[key] == "1") == (split == "train")]
        found = [(folder / "images" / files[key], classes[labels[key]]) for key in chosen]
    except KeyError as error:
        raise UserError(f"The lists in {folder} disagree on number {error}.") from None
    return [found[index] for index in np.random.default_rng(0).permutation(len(found))]
