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
    python_requires=">=3.11",
    packages=[*find_packages(include=["sr2_jax*"]), *SHIPPED],
    package_dir=SHIPPED,
    package_data={"sr2_jax": ["py.typed", "bundled/*/*"]},
    install_requires=[
        "chex>=0.1.90",
        "filelock>=3.12",
        "flax>=0.12",
        "huggingface-hub>=1",
        "jax>=0.10.2",
        "matplotlib>=3.9",
        "ml-collections>=1.1",
        "numpy>=2",
        "optax>=0.2.8",
        "orbax-checkpoint>=0.11.30,<1",
        "pillow>=10",
        "pooch>=1.8",
        "pyyaml>=6",
        "safetensors>=0.4",
        "submitit>=1.5.2,<1.6",  # A dry run asks it for its job script, which is not public.
        "tensorboard>=2.20",
        "tqdm>=4.66",
    ],
    extras_require={
        "cuda": ["jax[cuda12]"],
        "cuda13": ["jax[cuda13]"],
        "tpu": ["jax[tpu]"],
        "gcs": ["etils[epath]", "gcsfs", "google-cloud-storage"],
        "benchmark": ["torch>=2.6"],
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
