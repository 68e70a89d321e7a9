"""Packaging. The configs and the PyTorch baseline are installed inside the package."""

import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
(VERSION,) = re.findall(r'__version__ = "(.+)"', (ROOT / "sr2_jax/version.py").read_text("utf-8"))
SHIPPED = {
    "sr2_jax.configs": "configs",
    "sr2_jax.configs.sweeps": "configs/sweeps",
    "sr2_jax.benchmarks": "benchmarks",
}

setup(
    name="sr2-jax",
    version=VERSION,
    description="SR², one Transformer block applied M×N times, in JAX and Flax",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.15",
    packages=[*find_packages(include=["sr2_jax*"]), *SHIPPED],
    package_dir=SHIPPED,
    package_data={"sr2_jax": ["py.typed", "bundled/*/*"]},
    install_requires=[
        "chex>=0.1.92",
        "filelock>=4.7",
        "flax>=0.12.13",
        "huggingface-hub>=2.9",
        "jax>=0.12.2",
        "matplotlib>=3.11.2",
        "ml-collections>=1.1",
        "numpy>=2.6",
        "optax>=0.2.9",
        "orbax-checkpoint>=0.12.13,<1",
        "pillow>=13.1",
        "pooch>=1.9",
        "pyyaml>=6.0.5",
        "safetensors>=0.8",
        "submitit>=1.5.4,<1.6",  # A dry run asks it for its job script, which is not public.
        "tensorboard>=2.22",
        "tqdm>=4.70.2",
    ],
    extras_require={
        "cuda": ["jax[cuda12]"],
        "cuda13": ["jax[cuda13]"],
        "tpu": ["jax[tpu]"],
        "gcs": ["etils[epath]", "gcsfs", "google-cloud-storage"],
        "benchmark": ["torch>=2.16"],
        "dev": [
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-PyYAML",
        ],
    },
    entry_points={"console_scripts": ["sr2 = sr2_jax.experiments.cli:main"]},
)
