"""Functions that the caller may put under any of JAX's transformations, and on any mesh."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax
from jax.extend import core
from jax.interpreters import ad, batching, mlir
from jax.sharding import AbstractMesh, PartitionSpec

from rcjax.core import backend

Axes = frozenset[str]
F = TypeVar("F", bound=Callable[..., Any])
_WHOLE = PartitionSpec()


@contextlib.contextmanager
def aside() -> Iterator[None]:
    """Outside the caller's trace and mesh, where tasks are built from values."""
    with jax.core.eval_context(), jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
        yield


def pure(function: F) -> F:
    """A function of pytrees, jitted, that always runs through `call`."""
    jitted = jax.jit(function, inline=True)  # nested programs take XLA longer to compile

    @functools.wraps(function)
    def calling(*arguments: Any, **named: Any) -> Any:
        return call(lambda arguments, named: jitted(*arguments, **named), arguments, named)

    return cast(F, calling)


def call(function: Callable[..., Any], *arguments: Any, closed: Any = ()) -> Any:
    """In float32, however the arguments, and the arrays `closed` over, are spread over devices.

    JAX spells that in their types, and wants a loop's first carry to have the same type. Those of
    simulators' loops and users' own do not, so the function runs on plain types.
    """
    leaves = jax.tree.leaves((arguments, closed))
    if axes := Axes().union(*map(_varying, leaves)):
        function = _unchecked(function, axes)
    with backend.numerics():
        if (mesh := _explicit_mesh(leaves)) is None:
            return function(*arguments)
        with jax.sharding.use_abstract_mesh(mesh):
            plain = jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=_WHOLE)
            return plain(*arguments)


def adopted(function: Callable[..., Any], closed: list[Any]) -> Callable[..., Any]:
    """For use inside `call`, where the arrays that are `closed` over keep their types."""
    if (mesh := _explicit_mesh(closed)) is not None:
        function = jax.sharding.explicit_axes(function, axes=mesh.explicit_axes, in_sharding=_WHOLE)
    return lambda *arguments: _marked(function(*arguments), Axes())


def _explicit_mesh(leaves: list[Any]) -> AbstractMesh | None:
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in leaves)
    return next((mesh for mesh in meshes if mesh.explicit_axes), None)


def _unchecked(function: Callable[..., Any], axes: Axes) -> Callable[..., Any]:
    def varying(leaf: Any) -> Any:
        """With this cast, the gradient of what the devices share is summed over them."""
        return jax.lax.pcast(leaf, (*axes - _varying(leaf),), to="varying")

    @jax.jit  # between operations, an eager shard_map would take unmarked values to be equal
    def unchecked(*arguments: Any) -> Any:
        return _marked(function(*_marked(jax.tree.map(varying, arguments), Axes())), axes)

    return unchecked


def _varying(leaf: Any) -> Axes:
    return jax.typeof(leaf).manual_axis_type.varying


def _marked(tree: Any, axes: Axes) -> Any:
    """Typed as varying along just these axes of the caller's `shard_map`."""

    def marked(leaf: Any) -> Any:
        before = _varying(leaf)
        return leaf if before == axes else _mark.bind(leaf, before=before, after=axes)

    return jax.tree.map(marked, tree)


def _marked_type(x: jax.core.ShapedArray, before: Axes, after: Axes) -> jax.core.ShapedArray:
    sharding = x.sharding.update(mesh=jax.sharding.get_abstract_mesh())  # a constant has no mesh
    return x.update(sharding=sharding, manual_axis_type=x.manual_axis_type.update(varying=after))


# It changes a type and nothing else. JAX's own casts cannot take a mark away.
_mark = core.Primitive("rcjax_mark")
_mark.def_abstract_eval(_marked_type)
mlir.register_lowering(_mark, lambda context, x, before, after: [x])
ad.deflinear(_mark, lambda cotangent, before, after: [_marked(cotangent, before)])
batching.defvectorized(_mark)
