"""XLA's options for each program. None is needed for a right answer."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from rcjax.core import backend

_ON_CPU: dict[str, Any] = {
    # LLVM's higher levels double the time to compile, and gain little on these loops.
    "xla_backend_optimization_level": 1,
    "xla_cpu_prefer_vector_width": 512,
    # Each core is a device. Threads that shared out a kernel would also change its rounding.
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # It finds more of a loop's arrays that can be updated in place.
    "xla_cpu_copy_insertion_use_region_analysis": True,
}
# The older emitters take half the time. Their loops are not vectorised where they work in place.
_IF_BRIEF = {"xla_cpu_use_fusion_emitters": False}
# Trying kernels against each other is two thirds of a GPU's compilation, and their winner varies
# from run to run, as does the order in which a scatter adds.
_ON_GPU: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_exclude_nondeterministic_ops": True,
}


F = TypeVar("F", bound=Callable)


def brief(function: F) -> F:
    """Marks a stage's function that runs for less time than it takes to compile."""
    function.is_brief = True  # type: ignore[attr-defined]
    return function


@functools.cache
def options(is_brief: bool = False) -> dict[str, Any]:
    """Options come and go with XLA's versions, so those that it does not know are left out."""
    on_cpu = _ON_CPU | _IF_BRIEF if is_brief else _ON_CPU
    wanted: dict[str, Any] = {"cpu": on_cpu, "gpu": _ON_GPU}.get(backend.platform(), {})
    if _accepted(wanted):
        return wanted
    return {name: value for name, value in wanted.items() if _accepted({name: value})}


def _accepted(options: dict[str, Any]) -> bool:
    try:
        jax.jit(lambda: None, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
