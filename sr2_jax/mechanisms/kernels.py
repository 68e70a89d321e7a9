"""The one place that picks number formats and kernels for a platform."""

from dataclasses import dataclass
from pathlib import Path

from sr2_jax import settings
from sr2_jax.errors import UserError

# Below this width a CPU spends more on rounding to bfloat16 than the products win back.
CPU_BFLOAT16_MIN_WIDTH = 256
# A rolled scan copies each stored activation into a stack and out again. A CPU barely notices, but
# on an accelerator that is tens of gigabytes of traffic in each of the paper's updates.
ACCELERATOR_UNROLL = 16


@dataclass(frozen=True)
class Kernels:
    """The defaults are plain float32, which runs anywhere."""

    platform: str = "any"
    operands: str = "float32"  # of matrix products
    activations: str = "float32"
    attention: str = "xla"
    fuse_projections: bool = False
    remat: bool = False
    unroll: int = 1


def cpu_has_bfloat16() -> bool:
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()


def choose_kernels(
    model: settings.Model, compute: settings.Compute, platform: str, native_bfloat16: bool
) -> Kernels:
    """`platform` is "cpu", "cuda", "rocm" or "tpu"."""
    on_cpu = platform == "cpu"
    dtype = model.dtype
    if dtype == "auto":
        pays = native_bfloat16 and not (on_cpu and model.width < CPU_BFLOAT16_MIN_WIDTH)
        dtype = "bfloat16" if pays else "float32"

    # cuDNN never falls back by itself.
    head_size = model.width // model.heads
    cudnn_fits = native_bfloat16 and dtype == "bfloat16" and head_size % 8 == 0 and head_size <= 128
    usable = {
        "cudnn": platform == "cuda" and cudnn_fits,
        "splash": platform == "tpu",
        "cpu": on_cpu,
        "xla": True,
    }
    candidates = [name for name, fits in usable.items() if fits]
    if compute.attention not in ("auto", *candidates):
        raise UserError(
            f"compute.attention={compute.attention} cannot run this model in {dtype} on "
            f"{platform}. Choose from: auto, {', '.join(candidates)}."
        )

    fuse = not on_cpu if compute.projections == "auto" else compute.projections == "fused"
    return Kernels(
        platform=platform,
        operands=dtype,
        # A CPU has bfloat16 instructions for products alone; all else would be converted back.
        activations="float32" if on_cpu else dtype,
        attention=candidates[0] if compute.attention == "auto" else compute.attention,
        fuse_projections=fuse,
        remat=compute.remat == "on",
        unroll=compute.unroll or (1 if on_cpu else ACCELERATOR_UNROLL),
    )
