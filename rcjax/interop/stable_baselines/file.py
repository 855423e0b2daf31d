"""What the `.zip` of a Stable-Baselines3 model holds, as plain data."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rcjax._errors import InputError, summarise
from rcjax.interop.stable_baselines import pickles
from rcjax.results.files import ZIP_DAMAGE

MAX_BYTES = 10**8
_VERSION = "_stable_baselines3_version"
_DAMAGE = (*ZIP_DAMAGE, LookupError, TypeError, AttributeError, OverflowError)
# An observation's entries by key. One that is no Dict has a single entry, called "".
Entries = dict[str, Any]


class Saved(NamedTuple):
    """A model.

    Attributes:
        module: where its policy's class is defined.
        name: that of the class; empty if the class is the user's own.
        options: its `policy_kwargs`, and `use_sde`. A class is there as its text.
        seen: the observation space of each entry.
        last: the observation of each environment when it was saved, as the policy saw it.
        original: those that it kept as they were before any `VecNormalize`.
    """

    module: str
    name: str
    version: tuple[int, ...]
    options: dict[str, Any]
    seen: Entries
    actions: Any
    weights: dict[str, np.ndarray]
    last: Entries
    original: Entries


def read(file: Path | io.BytesIO) -> Saved:
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.namelist()
            if any(name.endswith("/constants.pkl") for name in members):
                raise InputError("it is TorchScript; export it to ONNX, as docs/policies.md shows")
            names = [name for name in ("data", "policy.pth", _VERSION) if name in members]
            if sum(archive.getinfo(name).file_size for name in names) > MAX_BYTES:
                raise InputError(f"it holds over {MAX_BYTES // 10**6} MB; use a smaller network")
            data = json.loads(archive.read("data"))
            weights = pickles.state_dictionary(archive.read("policy.pth"), MAX_BYTES)
            version = archive.read(_VERSION).decode() if _VERSION in names else ""
        module = data["policy_class"]["__module__"]
        is_known = module.startswith(("stable_baselines3.", "sb3_contrib."))
        seen = _space(_followed(data["observation_space"]))
        seen = seen if isinstance(seen, dict) else {"": seen}
        return Saved(
            module=module,
            name=_followed(data["policy_class"]).split()[-1] if is_known else "",
            version=tuple(map(int, re.findall(r"\d+", version)[:2])),
            options={"use_sde": data.get("use_sde"), **data.get("policy_kwargs", {})},
            seen=seen,
            actions=_space(_followed(data["action_space"])),
            weights=weights,
            last=_observations(data.get("_last_obs"), seen),
            original=_observations(data.get("_last_original_obs"), seen),
        )
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"it is no model of Stable-Baselines3 ({summarise(error)})") from error


def _followed(entry: dict[str, Any]) -> Any:
    """The text beside a pickle is as NumPy printed it, and so may be rounded or cut short."""
    return pickles.follow(base64.b64decode(entry[":serialized:"]))


def _observations(entry: dict[str, Any] | None, seen: Entries) -> Entries:
    found = _followed(entry) if entry else {}
    entries = found if isinstance(found, dict) else {"": found}
    return {key: pickles.array(each) for key, each in entries.items() if key in seen}


def _space(call: pickles.Call) -> Any:
    """Of Gymnasium or of Gym. A Dict becomes a dictionary."""
    kind, state = str(call.name).rpartition(" ")[2], call.state
    if kind in ("Discrete", "MultiDiscrete") and pickles.array(state.get("start", 0)).any():
        raise InputError(
            f"it was trained on a {kind} that does not start at 0, as Stable-Baselines3 takes it "
            "to; train it on an environment whose numbers start at 0"
        )
    match kind:
        case "Box":
            low, high = pickles.array(state["low"]), pickles.array(state["high"])
            return spaces.Box(low, high, dtype=low.dtype.type)
        case "Discrete":
            return spaces.Discrete(int(pickles.array(state["n"])))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(pickles.array(state["nvec"]))
        case "MultiBinary":
            sizes = state.get("_shape") or state["shape"]
            return spaces.MultiBinary([int(pickles.array(size)) for size in sizes])
        case "Dict":
            return {key: _space(each) for key, each in state["spaces"].items()}
    raise InputError(f"it observes or acts in a {kind:.60}; write the policy as a JAX function")
