"""The names of a robot's joints, which mjlab and holosoma write into a policy's metadata."""

from collections.abc import Sequence

import onnx

from rcjax._errors import InputError

# The first is joined by commas, and the second is a list in JSON.
_KEYS = "joint_names", "dof_names"


def check(saved: bytes, driven: Sequence[str]) -> None:
    """The file may also list joints that its actions do not drive."""
    metadata = {each.key: each.value for each in onnx.load_from_string(saved).metadata_props}
    if not (text := next((metadata[key] for key in _KEYS if key in metadata), None)):
        return
    listed = [name.strip("[]\"' \n") for name in text.split(",")]
    if absent := [name for name in driven if name not in listed]:
        raise InputError(
            f"the contract drives {', '.join(absent)}, which the policy's metadata does not list; "
            "the metadata instead has "
            f"{', '.join(x for x in listed if x not in driven) or 'no other joint'}"
        )
    own = [name for name in listed if name in driven]
    for index, (meant, moved) in enumerate(zip(own, driven, strict=False)):
        if meant != moved:
            raise InputError(
                f"by its metadata, action {index} is for {meant}, but the contract sends it to "
                f"{moved}; mend joint_ids_map, or give the robot's order with joints="
            )
