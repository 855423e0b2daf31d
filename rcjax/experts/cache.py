"""Trained experts on disk, under a hash of all that determines them."""

import contextlib
import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable
from importlib import metadata
from itertools import chain
from pathlib import Path

import jax
import numpy as np
import platformdirs

from rcjax.engine import devices, progress
from rcjax.engine.seeds import Seed, digest
from rcjax.experts import training
from rcjax.experts.recipes import Recipe
from rcjax.experts.training import Expert, Experts
from rcjax.learning.environment import Environment

FORMAT = 1
TRAINING_CODE = ("experts", "learning", "networks", "tasks", "engine")
_SOURCES = (Path(__file__).parents[1].joinpath(package).rglob("*.py") for package in TRAINING_CODE)
# A checkout can change how experts are trained without changing its version, also while it runs.
_OWN_CODE = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(chain(*_SOURCES))))).hexdigest()
_UNREADABLE = (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile)


def folder() -> Path | None:
    """Set by RCJAX_CACHE, which can also be `off`."""
    chosen = os.environ.get("RCJAX_CACHE") or platformdirs.user_cache_dir("rcjax")
    return None if chosen.lower() == "off" else Path(chosen).expanduser() / "experts"


def recall_or_train(
    environment: Environment, recipe: Recipe, seed: Seed, train: Callable[[], Experts]
) -> Experts:
    """`train` must depend on the other arguments alone. A damaged entry is trained again."""
    place = folder()
    if place is None or environment.dynamics.opaque:
        return train()
    path = place / f"{_key(environment, recipe, seed)}.npz"
    with contextlib.suppress(*_UNREADABLE):
        return _read(path, environment, recipe)
    experts = train()
    try:
        _write(path, experts)
    except OSError as error:
        progress.announce(f"Could not cache the experts in {place} ({error.strerror})")
    return experts


def _key(environment: Environment, recipe: Recipe, seed: Seed) -> str:
    versions = [FORMAT, *map(metadata.version, ("rcjax", "jax", "flax", "optax"))]
    # The structure's text holds the fingerprint of the task's code, and its horizon.
    structure, numbers = jax.tree.structure(environment), digest((environment, seed))
    text = f"{versions}{_OWN_CODE}{devices.kind()}{recipe}{structure}{numbers}"
    return hashlib.sha256(text.encode()).hexdigest()


def _write(path: Path, experts: Experts) -> None:
    arrays = {
        f"{rank}/{index}": leaf
        for rank, expert in enumerate(experts.ranked)
        for index, leaf in enumerate(jax.tree.leaves((expert.policy, expert.critic)))
    }
    arrays["counts"] = [experts.runs, experts.failed, experts.iterations]
    arrays["returns"] = [expert.mean_return for expert in experts.ranked]
    path.parent.mkdir(parents=True, exist_ok=True)
    # Moved into place whole, so that jobs which share a cache never read half an entry.
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        np.savez(Path(scratch, path.name), allow_pickle=False, **arrays)
        Path(scratch, path.name).replace(path)


def _read(path: Path, environment: Environment, recipe: Recipe) -> Experts:
    blanks, structure = jax.tree.flatten(training.untrained(environment, recipe, Seed.of()))
    with np.load(path) as arrays:
        ranked = []
        for rank, mean_return in enumerate(arrays["returns"]):
            leaves = [arrays[f"{rank}/{index}"] for index in range(len(blanks))]
            policy, critic = jax.tree.unflatten(structure, leaves)
            ranked.append(Expert(policy, critic, mean_return))
        experts = Experts(ranked, *arrays["counts"].tolist())
    progress.announce("  found in the cache")
    return experts
