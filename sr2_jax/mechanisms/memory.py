"""The process's memory. Apart from devices.py, so that reading it does not import JAX."""

import resource
import sys


def peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
