"""Sums each update's metrics into rows, and writes them as JSON lines and TensorBoard events."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from sr2_jax.runs.paths import write_whole
from sr2_jax.steps.gradients import SEGMENT_METRICS
from sr2_jax.steps.update import Metrics

Row = dict[str, Any]


@dataclass
class Window:
    """The updates since the last row. Plain lists, so that a checkpoint can hold it as JSON."""

    by_segment: list = field(default_factory=list)
    gradient_norms: list[float] = field(default_factory=list)
    weight_norm: float = 0.0

    def add(self, metrics: Metrics) -> None:
        self.by_segment = (np.array(self.by_segment or 0.0) + metrics.by_segment).tolist()
        self.gradient_norms.append(float(metrics.gradient_norm))
        self.weight_norm = float(metrics.weight_norm)

    def means(self) -> Row:
        """A segment that no slot was in has None."""
        slots, *columns = np.array(self.by_segment).T
        row: Row = {}
        for name, sums in zip(SEGMENT_METRICS, columns, strict=True):
            row[name] = sums.sum() / slots.sum()
            row[f"segment_{name}"] = [
                s / n if n else None for s, n in zip(sums, slots, strict=True)
            ]
        return row | {
            "gradient_norm": np.mean(self.gradient_norms),
            "weight_norm": self.weight_norm,
        }


def read_rows(path: Path) -> list[Row]:
    """Leaves out a last line that a kill cut short."""
    return (
        [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []
    )


class MetricsLog:
    def __init__(self, path: Path, resumed_at: int) -> None:
        """Drops the rows after `resumed_at`, since those updates will be made again."""
        kept = [row for row in read_rows(path) if row["updates"] <= resumed_at]
        write_whole(path, "".join(json.dumps(row) + "\n" for row in kept))
        self.path = path
        self.events = EventFileWriter(str(path.parent))
        restart = SessionLog(status=SessionLog.START)  # TensorBoard forgets the later steps too.
        self.events.add_event(
            Event(wall_time=time.time(), step=resumed_at + 1, session_log=restart)
        )

    def write(self, row: Row) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        scalars: Row = {}
        for name, value in row.items():
            if isinstance(value, list):
                scalars |= {f"{name}/{segment:02}": v for segment, v in enumerate(value, 1)}
            else:
                scalars[f"{row['split']}/{name}"] = value
        event = Event(wall_time=time.time(), step=row["updates"])
        for tag, value in scalars.items():
            if isinstance(value, int | float):
                event.summary.value.add(tag=tag, simple_value=value)
        self.events.add_event(event)
        self.events.flush()

    def close(self) -> None:
        self.events.close()
