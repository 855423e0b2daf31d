"""The fits of one dataset at every size, as plain data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rcjax.core.seeds import Seed
from rcjax.engine import progress
from rcjax.estimate.learning import intervals
from rcjax.estimate.summary import known
from rcjax.representation import fitting
from rcjax.representation.dataset import Dataset
from rcjax.representation.design import Design
from rcjax.representation.settings import PAPER_SIZE, Settings
from rcjax.verbs.represent.result import MEASURES, TARGETS

# An error that ends this many times above its least, and by more than a negligible share, is noted.
OVERFIT, NEGLIGIBLE = 1.15, 0.01


def measure(data: Dataset, settings: Settings) -> dict[str, Any]:
    """The fields of a `Representation` that follow from the data."""
    root = Seed.of(settings.seed)
    design = Design.of(data, root.child("split"))
    sizes = [_size(design, settings, *size, root) for size in settings.sizes]
    main = sizes[settings.sizes.index(PAPER_SIZE) if PAPER_SIZE in settings.sizes else -1]
    linear = {
        name: target.measures(fitting.fit_linear(design, target))
        for name, target in design.targets.items()
    }
    return {
        **{key: main[key] for key in (*MEASURES, "intervals", "depth", "width")},
        "linear": _by_measure(linear, known),
        "sizes": sizes,
        "fits": {key: sum(size["fits"][key] for size in sizes) for key in ("total", "failed")},
        "transitions": len(data.episodes),
        "episodes": len(np.unique(data.episodes)),
        "held_out": len(design.held_out),
        "valued": sum(design.targets["value"].rows) if "value" in design.targets else 0,
        "notes": [*data.notes, *design.notes, *_overfitting(main)],
    }


def _overfitting(size: dict[str, Any]) -> list[str]:
    curves = {name: curve for name, curve in size["curves"]["unexplained"].items() if curve}
    return [
        f"The {name}'s error rose from {least:.2g} as training went on, so it needs more data."
        for name, curve in curves.items()
        if curve[-1][0] > OVERFIT * (least := min(point[0] for point in curve)) + NEGLIGIBLE
    ]


def _size(design: Design, settings: Settings, depth: int, width: int, root: Seed) -> dict[str, Any]:
    method = settings.fitting(depth, width, len(design.training))
    progress.announce(f"Fitting {depth}×{width} networks")
    errors = fitting.fit(design, method, settings.seeds, root)
    failed = {name: np.isnan(each).any((1, 2)) for name, each in errors.items()}
    runs = {name: design.targets[name].measures(errors[name][~failed[name]]) for name in errors}
    return {
        "depth": depth,
        "width": width,
        "epochs": method.epochs,
        "batch": method.batch,
        "rate": method.learning_rate,
        **_by_measure(runs, lambda each: known(each[:, -1].mean()) if len(each) else None),
        "intervals": _by_measure(runs, lambda each: _interval(each[:, -1])),
        "curves": _by_measure(runs, _curve),
        "fits": {
            "total": sum(len(each) for each in errors.values() if each.size),
            "failed": int(sum(each.sum() for each in failed.values())),
        },
    }


def _by_measure(
    values: dict[str, dict[str, np.ndarray]], reduce: Callable[[Any], object]
) -> dict[str, Any]:
    return {
        measure: {
            name: reduce(values[name][measure]) if name in values else None for name in TARGETS
        }
        for measure in MEASURES
    }


def _interval(runs: np.ndarray) -> list[float] | None:
    """For the mean over seeds."""
    if len(runs) < 2 or not np.isfinite(runs).all():
        return None
    return [*intervals.positive_mean(runs)]


def _curve(runs: np.ndarray) -> list[list[float]] | None:
    """For each epoch: the mean, and the ends of its interval."""
    if not (len(runs) and np.isfinite(runs).all()):
        return None
    points = ([epoch.mean(), *(_interval(epoch) or [epoch.mean()] * 2)] for epoch in runs.T)
    return [[float(f"{value:.4g}") for value in point] for point in points]
