import gc
import os
import threading

import jax
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from rcjax.core import backend
from rcjax.engine import journal, programs

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers share one GPU
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
jax.config.update("jax_num_cpu_devices", 2)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=20,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis would mix in the constants of whichever of rcjax's modules have been imported so far.
pytest.MonkeyPatch().setattr(providers, "is_local_module_file", lambda path: False)


def pytest_unconfigure():
    """Collecting all of JAX's objects takes so long that xdist would interrupt the worker."""
    gc.freeze()


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    """No run saves just because the machine is slow, and none compiles on into the next test."""
    monkeypatch.setattr(journal, "SECONDS_BETWEEN_SAVES", 10**6)
    yield
    # A run that ends in an error does not wait for the programs that it was compiling ahead.
    for thread in threading.enumerate():
        if thread.name.startswith("rcjax-compiler"):
            thread.join()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests share their experts with each other, and never with the user."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RCJAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_programs(tmp_path_factory):
    """The test workers, and the commands that they start, compile each program once."""
    place = tmp_path_factory.getbasetemp()
    place = place.parent if "PYTEST_XDIST_WORKER" in os.environ else place
    settings = {
        "jax_compilation_cache_dir": str(place / "programs"),
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            jax.config.update(name, value)
            patch.setenv(name.upper(), str(value))
        yield


@pytest.fixture
def uncached(monkeypatch):
    """Experts are trained, though an earlier test may have trained the same ones."""
    monkeypatch.setenv("RCJAX_CACHE", "off")


@pytest.fixture
def whole_chunks(monkeypatch):
    """Each call of a program goes to the end of a chunk, whatever its pace."""
    monkeypatch.setattr(programs.Iteration, "steps_in", lambda self, seconds: 10**6)


@pytest.fixture
def accelerated(monkeypatch):
    """Whatever the device, it follows an accelerator's plan."""
    monkeypatch.setattr(backend, "accelerated", lambda: True)


@pytest.fixture
def compilations():
    """The programs that XLA compiles during the test."""
    compiled = []

    def listen(event, *_, **details):
        if "backend_compile" in event:
            compiled.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield compiled
    jax.monitoring.unregister_event_duration_listener(listen)
