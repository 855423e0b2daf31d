"""The arrays of a file that `torch.save` wrote, without PyTorch, and without running its pickle."""

import io
import zipfile

import numpy as np

from rcjax.policy_io import pickles

_TYPES = {
    **{"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"},
    **{"LongStorage": "<i8", "IntStorage": "<i4", "BoolStorage": "u1", "ByteStorage": "u1"},
}


def read(saved: bytes, most_bytes: int) -> dict[str, np.ndarray]:
    """Of a state dictionary. Anything else raises ValueError, or an error of lookup."""
    if not saved.startswith(b"PK"):
        return _before_archives(io.BytesIO(saved))
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        if sum(each.file_size for each in archive.infolist()) > most_bytes:
            raise ValueError("its weights are too large")
        parts = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    tensors = pickles.follow(parts["data.pkl"]).items()
    return {name: _array(call, parts[f"data/{_storage(call)[0]}"]) for name, call in tensors}


def _before_archives(file: io.BytesIO) -> dict[str, np.ndarray]:
    """Up to PyTorch 1.5: five pickles, and then each storage after its length."""
    *_, tensors, keys = (pickles.follow(file) for _ in range(5))
    types, storages = dict(map(_storage, tensors.values())), {}
    for key in keys:
        storages[key] = file.read(int.from_bytes(file.read(8), "little") * types[key].itemsize)
    return {name: _array(call, storages[_storage(call)[0]]) for name, call in tensors.items()}


def _storage(call: pickles.Call) -> tuple[str, np.dtype]:
    _, kind, key, *_ = call.arguments[0]
    return key, np.dtype(_TYPES[kind.split()[-1]])


def _array(call: pickles.Call, storage: bytes) -> np.ndarray:
    flat, (offset, shape, strides) = np.frombuffer(storage, _storage(call)[1]), call.arguments[1:4]
    if np.prod(shape, dtype=float) > len(flat):
        raise ValueError("a tensor is larger than its storage")
    places = sum(map(np.multiply, np.indices(shape, sparse=True), strides), np.array(offset))
    return flat[places].astype(np.float32)
