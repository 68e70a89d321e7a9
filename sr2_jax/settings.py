"""Every field of a config, with its bounds. The defaults are the paper's SR² on Sudoku and Maze.

docs/configs.md explains each field. Nothing here imports JAX, so a bad flag is refused at once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

# For early exit. Chosen on validation puzzles; docs/speed.md has the figures.
DEFAULT_CONFIDENCE = 0.9


def within(default: Any, low: float, high: float = 2**31 - 1) -> Any:
    """A numeric field that must lie in [low, high]."""
    return field(default=default, metadata={"low": low, "high": high})


def papers_inner_width(width: int) -> int:
    return 256 * math.ceil(round(4 * width * 2 / 3) / 256)


@dataclass(frozen=True)
class Model:
    width: int = within(512, 2, 16_384)
    heads: int = within(8, 1)
    inner: int = within(0, 0, 65_536)  # 0: the paper's rule
    blocks: int = within(1, 1, 256)
    high_blocks: int = within(0, 0, 256)  # Of a stack named "high". 0: as `blocks`
    cycles: int = within(0, 0, 256)  # Of HRM and TRM. 0: the method's own
    m: int = within(16, 1, 4096)
    n: int = within(16, 1, 4096)
    prefix: int = within(1, 0, 1024)
    mixer: Literal["attention", "mlp", "geometry"] = "attention"
    rotary: bool = True
    learned_positions: bool = False
    patch: int = within(16, 1, 512)  # For images: pixels along its side.
    symbols: bool = False
    guesses: bool = False
    residual_scale: float = within(1.0, 0, 100)
    tolerance: float = within(0.0, 0)
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    block: Callable[..., Any] | None = None

    @property
    def inner_width(self) -> int:
        return self.inner or papers_inner_width(self.width)


@dataclass(frozen=True)
class Halting:
    rule: Literal["off", "beats_continue", "positive"] = "off"
    exploration: float = within(0.1, 0, 1)
    continue_every: int = within(1, 1)


@dataclass(frozen=True)
class Train:
    batch_size: int = within(768, 1, 2**20)
    updates: int = within(78_125, 1)
    minutes: float = within(0.0, 0)  # Above 0, this sets the length in place of `updates`.
    targets: Literal["answer", "progressive"] | Callable[..., Any] = "answer"
    ramp: int = within(0, 0)
    hints: float = within(0.7, 0, 1)
    extra_clues: float = within(0.0, 0, 1)


@dataclass(frozen=True)
class Optimizer:
    name: Literal["adam_atan2", "adam_atan2_raw", "muon"] = "adam_atan2"
    lr: float = within(1e-4, 0)
    weight_decay: float = within(1.0, 0)
    table_lr: float = within(1e-4, 0)
    table_weight_decay: float = within(1.0, 0)
    warmup: int = within(2000, 0)
    final_lr_ratio: float = within(1.0, 0, 1)


@dataclass(frozen=True)
class Average:
    decay: float = within(0.995, 0, 1)
    every: Literal["batch", "update"] = "batch"
    start: Literal["copy", "initial"] = "copy"
    table: bool = True


@dataclass(frozen=True)
class Data:
    path: str = ""  # Empty: download the benchmark.
    augment: bool = True
    task: Callable[..., Any] | None = None
    variants: int = within(1000, 0, 10_000)  # Of each ARC task, besides itself.
    side: int = within(12, 4, 512)  # Of generated mazes, of ARC's canvas, and of images.
    # The rest shapes generated puzzles only.
    train_size: int = within(10_000, 1, 10**7)
    test_size: int = within(1000, 1, 10**7)
    clues: int = within(36, 24, 80)


@dataclass(frozen=True)
class Eval:
    limit: int = within(0, 0)  # 0: the whole test set
    every: int = within(2000, 0)  # 0: no validation curve
    valid_size: int = within(1000, 1, 10**7)
    attempts: int = within(1, 1, 10**6)
    confidence: float = within(0.99, 0, 1)
    noise: float = within(0.0, 0, 100)
    variants: int = within(0, 0)  # That vote on ARC. 0: all


@dataclass(frozen=True)
class Checkpoint:
    every: int = within(2000, 1)
    minutes: float = within(15.0, 0)  # 0: by updates alone


@dataclass(frozen=True)
class Log:
    every: int = within(64, 1)


@dataclass(frozen=True)
class Compute:
    """How the arithmetic is laid out. No field here changes a result beyond rounding."""

    devices: int = within(0, 0)  # 0: all
    micro_batch: int = within(0, 0)  # 0: what fits
    remat: Literal["auto", "on", "off"] = "auto"
    attention: Literal["auto", "xla", "cpu", "cudnn", "splash"] = "auto"
    projections: Literal["auto", "fused", "split"] = "auto"
    unroll: int = within(0, 0)  # 0: what suits the platform


@dataclass(frozen=True)
class Settings:
    task: str = "sudoku"
    method: str | Callable[..., Any] = "sr2"
    recipe: str = "paper"
    seed: int = within(0, 0)
    init_from: str = ""
    model: Model = Model()
    halting: Halting = Halting()
    train: Train = Train()
    optimizer: Optimizer = Optimizer()
    average: Average = Average()
    data: Data = Data()
    eval: Eval = Eval()
    checkpoint: Checkpoint = Checkpoint()
    log: Log = Log()
    compute: Compute = Compute()
