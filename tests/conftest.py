import os

import jax
import pytest
from hypothesis import settings

from rcjax.core import backend

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers share one GPU
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
jax.config.update("jax_num_cpu_devices", 2)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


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
