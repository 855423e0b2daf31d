"""What earlier releases stored, brought to today's format as it is read."""

from typing import Any

import numpy as np

# Marks the description of a map's policies that `solvers` must convert.
AS_VECTORS = "as vectors"
_SPENT: dict[str, Any] = {"budget": None, "experts": [], "notes": []}
_COMPARISON = {"ladder": [], "exhaustive": False, **_SPENT} | dict.fromkeys(
    ("smallest_reducing", "bounds", "threshold_sources", "floor_sources", "returns", "observer")
)


def document(name: str, version: int, stored: dict[str, Any]) -> dict[str, Any]:
    """With the keys that the release which wrote it did not have."""
    match name:
        case "result.json":
            stored["comparison"] = _COMPARISON | stored["comparison"]
            stored["curves"] = stored.get("curves") or {}
            return {"episodes": [], **stored}
        case "transfer.json":
            found = {**_SPENT, "matrices": {}, "threshold_source": None, **stored["transfer"]}
            found["adapters"] = [{"observer": False, **each} for each in found["adapters"]]
            return {**stored, "transfer": found}
        case "verification.json":
            return {**_SPENT, "returns": None, **stored}
        case "order.json":
            return {"policies": None, **stored}
        case "distance.json" if version == 1:
            return {**stored, "policies": {AS_VECTORS: stored["policies"]}}
        case "envelope.json" if "episodes" not in stored:
            return _envelope(stored["envelope"])
    return stored


def _envelope(found: dict[str, Any]) -> dict[str, Any]:
    """Of release d62660a. All points had one threshold and one number of episodes."""
    count = len(found["points"])
    added = {
        "limit_intervals": None,
        "inert": [],
        "thresholds": [found["threshold"]] * count,
        "point_episodes": [[found["episodes"]] * count for _ in found["policies"]],
    }
    # It recorded those of its six best policies that fail somewhere, but not nominally.
    labels = [
        {"policy": at, "role": role}
        for at in (found["ranking"] or [])[:6]
        if found["failures"][at] and None not in next(iter(found["limits"][at].values()))
        for role in ("sound", "failed")
    ]
    return {"envelope": added | found, "episodes": labels}


def solvers(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[dict, dict]:
    """A map of format 1 kept its adapters as vectors. They become tables like any policy's."""
    tables: dict[str, np.ndarray] = {}
    for key, entry in description.items():
        own = {k.partition("/")[2]: v for k, v in arrays.items() if k.startswith(f"{key}/")}
        changes, table = own.pop("changes"), {k: v[:, None] for k, v in own.items()}
        for role, inner, outer in (
            ("encoder", "target", "source"),
            ("decoder", "source", "target"),
        ):
            outline, at = entry["policy"][outer], f"adapter/{role}"
            entry[role] = {"space": "identity", "skip": False, "source": outline, "target": outline}
            size = outline.get("discrete") or int(np.prod(outline["shape"]))
            table["adapter/log_std"] = np.zeros((1, 1, size, 1), np.float32)
            if "discrete" in outline:
                continue
            bounds = (
                arrays["action_bounds"] if role == "decoder" else np.outer([-1, 1], [np.inf] * size)
            )
            entry[role] |= {
                "space": "affine:1000",
                outer: {**outline, "bounded": role == "decoder"},
            }
            low, high = np.moveaxis(bounds.reshape(1, -1, 2, size, 1), 2, 0)
            for name, array in _coordinates(low, high).items():
                table[f"{at}/{outer}/{name}"] = array
                table[f"{at}/{inner}/{name}"] = table[f"policy/network/{outer}/{name}"]
            count = size * (size + 1)
            part = changes[..., :count] if changes.size else np.zeros((1, 1, count), np.float32)
            table[f"{at}/weights"] = part.reshape(*part.shape[:2], size, -1)
            changes = changes[..., count:]
        tables |= {f"{key}/{name}": array for name, array in table.items()}
    return description, tables


def recentred(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Of one adapted solver. Release d62660a saved a map of format 1 again without its centres.

    Every release fitted a map's decoders in the coordinates that the bounds give.
    """
    at = "adapter/decoder/target"
    if f"{at}/low" not in arrays:
        return arrays
    found = _coordinates(arrays[f"{at}/low"], arrays[f"{at}/high"])
    return arrays | {f"{at}/{name}": array for name, array in found.items()}


def _coordinates(low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
    """For columns of bounds. Bounded entries span [-1, 1], and the others keep their scale."""
    spans = np.isfinite(low) & np.isfinite(high) & (low < high)
    start, end = np.where(spans, low.astype(float), -1), np.where(spans, high.astype(float), 1)
    radii, same = (end - start) / 2, np.eye(low.shape[-2])
    found = {
        "centre": np.clip((start + end) / 2, low, high),
        "whitening": same / radii,
        "colouring": same * radii,
        "low": low,
        "high": high,
    }
    return {name: array.astype(np.float32) for name, array in found.items()}
