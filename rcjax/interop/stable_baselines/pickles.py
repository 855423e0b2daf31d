"""The plain data in a pickle, without running it.

The pickle is only disassembled, and its instructions are followed on plain data. It names
functions and classes, which stay names here, so nothing in a file can run.
"""

import dataclasses
import io
import pickletools
import re
import zipfile
from typing import Any, BinaryIO

import numpy as np

_VALUES = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = r"BININT.?|LONG[14]|BINFLOAT|GLOBAL|(SHORT_)?BIN(UNICODE|BYTES)8?|BYTEARRAY8"
_MARK = object()
_TYPES = {
    **{"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"},
    **{"LongStorage": "<i8", "IntStorage": "<i4", "BoolStorage": "u1", "ByteStorage": "u1"},
}


@dataclasses.dataclass
class Call:
    """An object that the pickle would make. `name` is a module and a name, parted by a space."""

    name: str
    arguments: tuple
    state: Any = None


def follow(pickled: bytes | BinaryIO) -> Any:
    """Of a file, the next pickle. Anything but data raises ValueError, or an error of lookup."""
    stack: list[Any] = []
    memo: dict[Any, Any] = {}

    def popped(count: int | None = None) -> list[Any]:
        """So many, or all since the last mark."""
        found: list[Any] = []
        while len(found) != count and (top := stack.pop()) is not _MARK:
            found.append(top)
        return found[::-1]

    for operation, argument, _ in pickletools.genops(pickled):
        match name := operation.name:
            case "PROTO" | "FRAME" | "STOP" | "BINPERSID":
                pass
            case _ if name in _VALUES or re.fullmatch(_LITERALS, name):
                stack.append(_VALUES.get(name, argument))
            case "MARK":
                stack.append(_MARK)
            case "EMPTY_DICT" | "EMPTY_LIST":
                stack.append({} if name == "EMPTY_DICT" else [])
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(popped(None if name == "TUPLE" else int(name[-1]))))
            case "STACK_GLOBAL":
                stack.append(" ".join(popped(2)))
            case "REDUCE" | "NEWOBJ":
                call = Call(*popped(2))
                stack.append({} if call.name == "collections OrderedDict" else call)
            case "SETITEM" | "SETITEMS":
                items = popped(2 if name == "SETITEM" else None)
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            case "APPEND" | "APPENDS":
                items = popped(1 if name == "APPEND" else None)
                stack[-1].extend(items)
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], Call):  # a dictionary's is the versions of its modules
                    stack[-1].state = state
            case _:
                raise ValueError(f"it holds more than data, such as {name}")
    return stack.pop()


def array(value: Any) -> np.ndarray:
    """Of plain numbers, or of NumPy's array or scalar."""
    if not isinstance(value, Call):
        return np.asarray(value)
    moved: list[Any] = []
    order: Any
    match value.name.rpartition(" ")[2], value.arguments, value.state:
        case "scalar", (kind, data), _:
            shape, order = (), "C"
        case "_frombuffer", (data, kind, shape, order, *moved), _:
            order = "C" if moved else order
        case "_reconstruct", _, (_, shape, kind, by_columns, data):
            order = "F" if by_columns else "C"
        case _:
            raise ValueError(f"{value.name} is no array")
    if not re.fullmatch(r"[biuf]\d", code := kind.arguments[0]):
        raise ValueError(f"an array holds {code}, and no numbers")
    found = np.frombuffer(data, kind.state[1] + code).reshape(shape, order=order)
    return found.transpose(*moved) if moved else found


def state_dictionary(saved: bytes, most_bytes: int) -> dict[str, np.ndarray]:
    """The arrays that `torch.save` wrote. Anything else raises ValueError or a LookupError."""
    if not saved.startswith(b"PK"):
        return _before_archives(io.BytesIO(saved))
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        if sum(each.file_size for each in archive.infolist()) > most_bytes:
            raise ValueError("its weights are too large")
        parts = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    tensors = follow(parts["data.pkl"]).items()
    return {name: _tensor(call, parts[f"data/{_storage(call)[0]}"]) for name, call in tensors}


def _before_archives(file: io.BytesIO) -> dict[str, np.ndarray]:
    """Up to PyTorch 1.5: five pickles, and then each storage after its length."""
    *_, tensors, keys = (follow(file) for _ in range(5))
    types, storages = dict(map(_storage, tensors.values())), {}
    for key in keys:
        storages[key] = file.read(int.from_bytes(file.read(8), "little") * types[key].itemsize)
    return {name: _tensor(call, storages[_storage(call)[0]]) for name, call in tensors.items()}


def _storage(call: Call) -> tuple[str, np.dtype]:
    _, kind, key, *_ = call.arguments[0]
    return key, np.dtype(_TYPES[kind.split()[-1]])


def _tensor(call: Call, storage: bytes) -> np.ndarray:
    flat, (offset, shape, strides) = np.frombuffer(storage, _storage(call)[1]), call.arguments[1:4]
    if np.prod(shape, dtype=float) > len(flat):
        raise ValueError("a tensor is larger than its storage")
    places = sum(map(np.multiply, np.indices(shape, sparse=True), strides), np.array(offset))
    return flat[places].astype(np.float32)
