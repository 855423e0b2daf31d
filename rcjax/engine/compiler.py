"""XLA's options for each program. None is needed for a right answer."""

import functools
from typing import Any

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
}
# Trying kernels against each other is two thirds of a GPU's compilation, and their winner varies
# from run to run, as does the order in which a scatter adds.
_ON_GPU: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_exclude_nondeterministic_ops": True,
}


@functools.cache
def options() -> dict[str, Any]:
    """Options come and go with XLA's versions, so those that it does not know are left out."""
    wanted: dict[str, Any] = {"cpu": _ON_CPU, "gpu": _ON_GPU}.get(backend.platform(), {})
    if _accepted(wanted):
        return wanted
    return {name: value for name, value in wanted.items() if _accepted({name: value})}


def _accepted(options: dict[str, Any]) -> bool:
    try:
        jax.jit(lambda: None, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
