"""Trained experts on disk, under a hash of all that determines them."""

import contextlib
import hashlib
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import jax
import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.fingerprints import digest
from rcjax.core.networks.modules import Custom
from rcjax.core.seeds import Seed
from rcjax.engine import caches, context, devices, hosts, progress
from rcjax.engine.digests import code_digest
from rcjax.estimate.experts import training
from rcjax.estimate.experts.training import Expert, Experts
from rcjax.estimate.learning.presets import Effort
from rcjax.results import files
from rcjax.results.folder import slug

FORMAT = 2
_TRAINING = (
    "core",
    "engine",
    "interop/gymnasium",
    "tasks",
    "estimate/experts",
    "estimate/learning",
)


def recall_or_train(
    environment: Environment,
    effort: Effort,
    seed: Seed,
    train: Callable[[], Experts],
    share: bool,
) -> Experts:
    """`train` must depend on the other arguments alone. A damaged entry is trained again."""
    if environment.dynamics.opaque:
        return train()
    paths = _paths(_key(environment, effort, seed), share)

    def recall() -> Experts | None:
        for path in paths:
            with contextlib.suppress(*files.ZIP_DAMAGE):
                return _read(path, environment, effort)
        return None

    experts = recall()
    if experts is None:
        trained = train()
        experts = recall() or trained  # another shard may have finished them first
    else:
        progress.announce(
            "  An earlier run trained the same experts, so they are read from the cache"
        )
        paths = [path for path in paths if not path.exists()]
    for path in paths if hosts.count() == 1 else []:
        try:
            _write(path, experts)
        except OSError as error:
            progress.announce(f"Could not cache the experts in {path.parent} ({error.strerror})")
    return experts


def _paths(key: str, share: bool) -> list[Path]:
    """A run keeps its own copies, so that it resumes with the same experts on any machine.

    The processes of one run must all find the same entries, so they write none, and leave out the
    caches of their hosts.
    """
    book = context.current().journal
    shared = caches.folder() if share and hosts.count() == 1 else None
    own = [book.work / "experts" / f"{key}.npz"] if book else []
    return own + ([shared / "experts" / f"{key}-{slug(devices.kind())}.npz"] if shared else [])


def _key(environment: Environment, effort: Effort, seed: Seed) -> str:
    versions = [FORMAT, *map(metadata.version, ("rcjax", "jax", "flax", "optax"))]
    # The structure's text holds the fingerprint of the task's code, and its horizon.
    structure, numbers = jax.tree.structure(environment), digest((environment, seed))
    space = effort.policy_space
    module = space.fingerprint(environment.observations) if isinstance(space, Custom) else ""
    text = f"{versions}{code_digest(*_TRAINING)}{effort.of_experts()}{module}{structure}{numbers}"
    return hashlib.sha256(text.encode()).hexdigest()


def _write(path: Path, experts: Experts) -> None:
    arrays = {
        f"{rank}/{index}": leaf
        for rank, expert in enumerate(experts.ranked)
        for index, leaf in enumerate(jax.tree.leaves((expert.policy, expert.critic)))
    }
    arrays["counts"] = [experts.runs, experts.failed, experts.iterations, experts.steps]
    arrays["curve"], arrays["still_improving"] = experts.curve, experts.still_improving
    arrays["learner"] = experts.learner
    arrays["returns"] = [expert.mean_return for expert in experts.ranked]
    with files.replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read(path: Path, environment: Environment, effort: Effort) -> Experts:
    blanks, structure = jax.tree.flatten(training.untrained(environment, effort, Seed.of()))
    with np.load(path) as arrays:
        ranked = []
        for rank, mean_return in enumerate(arrays["returns"]):
            leaves = [arrays[f"{rank}/{index}"] for index in range(len(blanks))]
            policy, critic = jax.tree.unflatten(structure, leaves)
            ranked.append(Expert(policy, critic, mean_return))
        runs, failed, iterations, steps = arrays["counts"].tolist()
        curve = [(int(taken), mean_return) for taken, mean_return in arrays["curve"].tolist()]
        improving, learner = bool(arrays["still_improving"]), str(arrays["learner"])
        return Experts(ranked, runs, failed, iterations, steps, curve, improving, learner)
