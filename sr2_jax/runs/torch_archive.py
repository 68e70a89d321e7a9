"""Reads a `torch.save` archive without PyTorch, and without running any of the file's code.

The archive is a zip of one pickle and raw buffers. The pickle may name only what is listed here.
"""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from sr2_jax.errors import UserError

STORAGES = {
    "FloatStorage": np.float32, "BFloat16Storage": ml_dtypes.bfloat16, "HalfStorage": np.float16,
    "DoubleStorage": np.float64, "LongStorage": np.int64, "IntStorage": np.int32,
    "BoolStorage": np.bool_, "ByteStorage": np.uint8,
}  # fmt: skip
MAX_BYTES = 32 * 2**30  # Unpacked. The largest published checkpoint takes 2.5 GB.


class _Mapping(dict):
    """For OrderedDict, on which PyTorch hangs an attribute."""


def _tensor(storage: np.ndarray, offset: int, shape: tuple, strides: tuple, *_: Any) -> np.ndarray:
    """NumPy checks that the view lies within the buffer."""
    size = storage.itemsize
    view = np.ndarray(
        shape, storage.dtype, storage.view(np.uint8), offset * size, [size * s for s in strides]
    )
    if view.size > storage.size:
        raise ValueError("a tensor is larger than its buffer")
    return view


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        super().__init__(archive.open(name))
        self.archive, self.root = archive, name.removesuffix("data.pkl")
        self.storages: dict[str, np.ndarray] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in STORAGES:
            return name
        # Fresh objects each time, since a pickle can set attributes on what it is given.
        allowed = {
            "collections.OrderedDict": lambda *items: _Mapping(*items),
            "torch._utils._rebuild_tensor_v2": lambda *parts: _tensor(*parts),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
            "torch._tensor._rebuild_from_type_v2": lambda rebuild, _, parts, __: rebuild(*parts),
            "torch.Tensor": None,
        }
        if f"{module}.{name}" not in allowed:
            raise ValueError(f"it asks for {module}.{name}, which is code and not a weight")
        return allowed[f"{module}.{name}"]

    def persistent_load(self, identity: Any) -> np.ndarray:
        _, kind, key, *_ = identity
        if key not in self.storages:
            self.storages[key] = np.frombuffer(
                self.archive.read(f"{self.root}data/{key}"), STORAGES[kind]
            )
        return self.storages[key]


def read_archive(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it is over the limit of {MAX_BYTES >> 30} GB")
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            return _Unpickler(archive, name).load()
    except OSError:
        raise
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise UserError(f"{path} cannot be read as a PyTorch checkpoint: {error}.") from error
