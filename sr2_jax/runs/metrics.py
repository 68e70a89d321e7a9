"""Writes a run's rows of metrics, as JSON lines and as TensorBoard events."""

import json
import tempfile
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from sr2_jax.paths import is_remote, read_rows, write_whole
from sr2_jax.runs.progress import Row

UPLOAD_SECONDS = 60


class MetricsLog:
    """A bucket cannot append, so for one the files are written here and uploaded now and then."""

    def __init__(self, path: Path, resumed_at: int) -> None:
        """Drops the rows after `resumed_at`, since those updates will be made again."""
        kept = [row for row in read_rows(path) if row["updates"] <= resumed_at]
        self.folder, self.uploaded_at = path.parent, time.monotonic()
        self.staging = tempfile.TemporaryDirectory() if is_remote(path) else None
        self.path = Path(self.staging.name) / path.name if self.staging else path
        write_whole(self.path, "".join(json.dumps(row) + "\n" for row in kept))
        self.events = EventFileWriter(str(self.path.parent))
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
        if time.monotonic() - self.uploaded_at > UPLOAD_SECONDS:
            self.upload()

    def upload(self) -> None:
        """Before a checkpoint too: one that outran its rows would leave them missing for good."""
        for file in self.path.parent.iterdir() if self.staging else ():
            write_whole(self.folder / file.name, file.read_bytes())
        self.uploaded_at = time.monotonic()

    def close(self) -> None:
        self.events.close()
        self.upload()
        if self.staging:
            self.staging.cleanup()
