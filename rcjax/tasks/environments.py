"""Tasks from the environments of Gymnasium, brax, MuJoCo Playground and gymnax, as they are."""

import contextlib
import contextvars
import dataclasses
import functools
import importlib
import inspect
import itertools
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, suggest, summarise, whole_number
from rcjax.core.spaces import Box, Discrete, Space
from rcjax.core.task import DEFAULT_FLOOR, MAX_HORIZON, Task
from rcjax.tasks.state_types import typed_as, widened

KINDS = "Gymnasium, brax, MuJoCo Playground or gymnax"
# brax keeps the time limit outside its environments. This is the one that it trains with.
BRAX_HORIZON = 1000
# rcjax batches, truncates and resets by itself, so these come off.
_TRAINING_WRAPPERS = (
    "AutoResetWrapper",
    "BraxAutoResetWrapper",
    "EpisodeWrapper",
    "EvalWrapper",
    "VmapWrapper",
)
# These batch as well, with a model for each environment, and keep the models in these attributes.
_RANDOMIZERS = {
    "BraxDomainRandomizationVmapWrapper": "_mjx_model_v",
    "DomainRandomizationVmapWrapper": "_sys_v",
}
_GYMNAX = "pip install --no-deps --upgrade gymnax seaborn"
_OWN_OPTIONS = ("observation", "horizon", "threshold", "floor", "reward_floor", "name")

# While a named task is built: the place of its function, and names for its environments.
_naming: contextvars.ContextVar[Iterator[tuple[str, str]]] = contextvars.ContextVar("naming")


def environment_task(
    environment: Any,
    *,
    params: Any = None,
    observation: str | None = None,
    horizon: int | None = None,
    threshold: float | None = None,
    floor: float = DEFAULT_FLOOR,
    reward_floor: float | None = None,
    name: str | None = None,
    metrics: Callable[..., Mapping[str, Any]] | None = None,
    observation_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
) -> Task:
    """Make a task from a Gymnasium, brax, MuJoCo Playground or gymnax environment.

    Arguments that are not listed here mean what they do in `Task`.

    Example:
        >>> import gymnasium
        >>> rcjax.environment_task(gymnasium.make("Pendulum-v1"), threshold=-200).horizon
        200

    Args:
        environment: the environment, or for Gymnasium also a function that makes one. A Gymnasium
            environment is copied with its wrappers, and yours is not changed. The other kinds lose
            the wrappers that batch, truncate or reset.
        params: a gymnax environment's parameters, in place of its defaults.
        observation: which key to use if observations are a dictionary, or several keys joined by
            `+`. The default is `"state"`.
        horizon: the most steps in an episode. The default is the environment's own time limit, or
            1,000.
        metrics: as in `Task`. A Gymnasium environment does not expose its state, so there the
            function gets the observation in place of the state.
    """
    makes_one = callable(environment) and not is_environment(environment)
    if not (makes_one or is_environment(environment)):
        raise InputError(f"a {type(environment).__name__} is no environment of {KINDS}")
    if horizon is not None:
        horizon = whole_number("horizon", horizon, low=1, high=MAX_HORIZON)
    if hasattr(environment, "step_env"):
        fields = _gymnax_fields(environment, params, observation, horizon)
    elif params is not None:
        raise InputError("only a gymnax environment takes params; configure this one itself")
    elif makes_one or is_gymnasiums(environment):
        from rcjax.interop.gymnasium import task  # Gymnasium is slow to import

        if observation is not None:
            raise InputError("choose among Gymnasium's observations with its FilterObservation")
        recipe = environment.recipe if isinstance(environment, Maker) else None
        fields = task.fields(environment, horizon, next(_naming.get(iter(())), None), recipe)
    else:
        fields = _brax_fields(environment, observation, horizon)
    if observation_names is not None:
        fields["observation_names"] = observation_names
    scale: dict[str, Any] = {"threshold": threshold, "floor": floor, "reward_floor": reward_floor}
    made = Task(**fields, **scale, name=name, metrics=metrics, action_names=action_names)

    def measure(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple:
        outputs = made.step(key, state, action, params)
        return *outputs, made.metrics(outputs[1], action, params)  # type: ignore[misc]

    return made if made._step_seconds is None else made._measured_by(measure)


def is_environment(candidate: Any) -> bool:
    interfaces = ("reset_env", "step_env"), ("reset", "step", "action_size")
    fits = any(all(hasattr(candidate, part) for part in each) for each in interfaces)
    return is_gymnasiums(candidate) or (fits and not isinstance(candidate, type))


def is_gymnasiums(candidate: Any) -> bool:
    """gymnax's own environments may derive from Gymnasium's."""
    gymnasium: Any = sys.modules.get("gymnasium")
    is_one = gymnasium is not None and isinstance(candidate, gymnasium.Env)
    return is_one and not hasattr(candidate, "step_env")


@dataclasses.dataclass(frozen=True)
class Maker:
    """Makes a Gymnasium environment. A worker process does the same from the `recipe`."""

    function: Callable[..., Any]
    recipe: dict[str, Any]

    def __call__(self) -> Any:
        return self.function(**self.recipe["options"])


def named(library: str, name: str, /, **options: Any) -> Task:
    """`library/name`. Options that are not `environment_task`'s configure the environment."""
    own = {key: options.pop(key) for key in _OWN_OPTIONS if key in options}
    environment, params = LIBRARIES[library](name, options)
    with _named(library, name.lower(), options):
        return environment_task(environment, params=params, **own)


def made_by(
    function: Callable[..., Any], options: dict[str, Any], home: dict[str, str], horizon: Any = None
) -> Any:
    """What a user's function gives, with Gymnasium's environment as a task.

    `home` says where another process finds the function.
    """
    with _named(home["source"], home["function"], {**options, "task's horizon": horizon}):
        made = function(**options)
        if not is_gymnasiums(made):
            return made
        return environment_task(Maker(function, {**home, "options": options}), horizon=horizon)


@contextlib.contextmanager
def _named(place: str, name: str, options: dict[str, Any]) -> Iterator[None]:
    """Environments that are made from one name with the same options are one."""
    token = _naming.set((place, f"{name}{sorted(options.items())}{n}") for n in itertools.count())
    try:
        yield
    finally:
        _naming.reset(token)


def default(library: str, name: str, key: str) -> Any:
    """The default of an option of `library/name`, or None if the library does not say."""
    environment, params = LIBRARIES[library](name, {})
    if settings := params or getattr(environment, "_config", None):
        return getattr(settings, key, None)
    with contextlib.ExitStack() as stack:
        registered = {}
        if library == "gym":
            environment = stack.enter_context(environment()).unwrapped
            registered = environment.spec.kwargs
        parameter = inspect.signature(type(environment)).parameters.get(key)
        return registered.get(key, parameter and parameter.default)


def _brax(name: str, options: dict[str, Any]) -> tuple[Any, None]:
    envs = _imported("brax.envs", "pip install brax")
    from rcjax.interop.mjx import portable

    name, options = _listed(name, envs._envs), {"backend": "mjx", **options}
    # brax warns that it is not actively maintained.
    with portable(), warnings.catch_warnings(action="ignore", category=UserWarning):
        return envs.get_environment(name, **options), None


def _playground(name: str, options: dict[str, Any]) -> tuple[Any, None]:
    registry = _imported("mujoco_playground", "pip install playground").registry
    from rcjax.tasks.robots import warp_engine

    name = _listed(name, registry.ALL_ENVS)
    _check_options(options, [*registry.get_default_config(name)])
    options = {"impl": "jax", **options}  # in Playground's Warp a seed does not repeat on a GPU
    if options["impl"] == "warp":
        warp_engine.library()
    return registry.load(name, config_overrides=options), None


def _gymnax(name: str, options: dict[str, Any]) -> tuple[Any, Any]:
    gymnax = _imported("gymnax", _GYMNAX)
    environment, params = gymnax.make(_listed(name, gymnax.registered_envs))
    _check_options(options, [field.name for field in dataclasses.fields(params)])
    return environment, params.replace(**options)


def _gym(name: str, options: dict[str, Any]) -> tuple[Any, None]:
    import gymnasium

    def make(**options: Any) -> Any:
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return gymnasium.make(**options)
        except (gymnasium.error.Error, ImportError) as error:  # they say what to install
            raise InputError(" ".join(str(error).split())) from error

    by_case = {each.lower(): each for each in gymnasium.registry}
    options = {"id": by_case.get(name.lower(), name), "disable_env_checker": True, **options}
    # One that this process has registered is unknown to a worker, unless its name imports it.
    spec = gymnasium.registry.get(options["id"])
    own = bool(
        spec and str(spec.entry_point).startswith("gymnasium.") and not spec.additional_wrappers
    )
    if ":" in name or own:
        return Maker(make, {"options": options, "own": own}), None
    return functools.partial(make, **options), None


LIBRARIES: dict[str, Callable[[str, dict[str, Any]], tuple[Any, Any]]] = {
    "gym": _gym,
    "brax": _brax,
    "playground": _playground,
    "gymnax": _gymnax,
}


def _imported(module: str, remedy: str) -> Any:
    from rcjax.interop import mjx  # noqa: F401  else MJX prints when they import it

    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is not installed; run `{remedy}`") from error


def _listed(name: str, names: Any) -> str:
    by_case = {each.lower(): each for each in names}
    if name.lower() not in by_case:
        raise InputError(f"there is no environment {name!r}; {suggest(name, by_case)}")
    return by_case[name.lower()]


def _check_options(options: dict[str, Any], known: list[str]) -> None:
    if unknown := [key for key in options if key not in known]:
        advice = suggest(unknown[0], [*_OWN_OPTIONS, *known])
        raise InputError(f"there is no option {unknown[0]!r}; {advice}")


def _brax_fields(environment: Any, keys: str | None, horizon: int | None) -> dict[str, Any]:
    """Playground's environments have brax's interface, and a configuration."""
    given, limits = _unwrapped(environment)
    repeat, actions = getattr(limits, "action_repeat", 1), given.action_size
    environment = _Randomized(given) if type(given).__name__ in _RANDOMIZERS else given
    if "mujoco.mjx" in sys.modules:  # else it has no use for MJX, which is slow to import
        from rcjax.tasks.robots import foreign

        environment = foreign.adapted(environment, given)

    def start(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        state = environment.reset(jax.random.key_data(key))
        return state, _chosen(state.obs, keys)

    def advance(state: Any, action: jax.Array) -> Any:
        # A step may change the dictionaries that it is given.
        return environment.step(jax.tree.map(lambda leaf: leaf, state), action)

    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        def once(before: Any, _: None) -> tuple[Any, jax.Array]:
            after = advance(before, action)
            return typed_as(before, after), after.reward

        state, rewards = jax.lax.scan(once, state, length=repeat)
        return state, _chosen(state.obs, keys), rewards.sum(), state.done

    return {
        "reset": widened(start, lambda state, params: advance(state, jnp.zeros(actions))),
        "step": step,
        "observation_space": _observations(start, {}),
        "action_space": Box(np.full(actions, -1.0), 1.0),
        "horizon": horizon or -(-getattr(limits, "episode_length", BRAX_HORIZON) // repeat),
    }


class _Randomized:
    """One environment of a randomised batch. Each reset draws which."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = wrapper
        self._models = getattr(wrapper, _RANDOMIZERS[type(wrapper).__name__])
        self._count = len(
            jax.eval_shape(lambda: jax.vmap(lambda _: 0, (wrapper._in_axes,))(self._models))
        )

    def reset(self, rng: jax.Array) -> Any:
        choice, rng = jax.random.split(rng)
        index = jax.random.randint(choice, (), 0, self._count)
        with self._environment(index) as environment:
            state = environment.reset(rng)
        return state.replace(info={**state.info, "rcjax_model": index})

    def step(self, state: Any, action: jax.Array) -> Any:
        index = state.info["rcjax_model"]
        with self._environment(index) as environment:
            state = environment.step(state, action)
        return state.replace(info={**state.info, "rcjax_model": index})

    def _environment(self, index: jax.Array) -> Any:
        def pick(axis: int | None, part: Any) -> Any:
            return part if axis is None else jax.tree.map(lambda a: jnp.take(a, index, axis), part)

        axes = self._wrapper._in_axes
        model = jax.tree.map(pick, axes, self._models, is_leaf=lambda axis: axis is None)
        return self._wrapper.v_env_fn(model)


def _unwrapped(environment: Any) -> tuple[Any, Any]:
    """The environment, and whatever holds its `episode_length` and `action_repeat`."""
    limits = None
    while (wrapper := type(environment).__name__) in _TRAINING_WRAPPERS:
        limits = environment if wrapper == "EpisodeWrapper" else limits
        environment = environment.env
    inner = environment
    while inner := vars(inner).get("env"):
        if type(inner).__name__ in (*_TRAINING_WRAPPERS, *_RANDOMIZERS):
            raise InputError(
                f"a {type(inner).__name__} lies under {wrapper}; leave it out, since rcjax "
                "batches, truncates and resets"
            )
    return environment, limits or getattr(environment, "_config", None)


def _gymnax_fields(
    environment: Any, params: Any, keys: str | None, horizon: int | None
) -> dict[str, Any]:
    # A wrapper changes `step`, which resets by itself, and only passes `step_env` on.
    while not hasattr(type(environment), "step_env"):
        if (wrapper := type(environment).__name__) != "LogWrapper":
            raise InputError(
                f"{wrapper} would have no effect here; leave it out, or make its change in the "
                "step_env and reset_env of a subclass"
            )
        environment = environment._env
    params = environment.default_params if params is None else params
    horizon = horizon or int(params.max_steps_in_episode)
    params = params.replace(max_steps_in_episode=max(horizon, params.max_steps_in_episode))
    params = _with_floats(params, environment.default_params)
    actions = _actions(environment.action_space(params))

    def start(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        seen, state = environment.reset_env(key, params)
        return state, _chosen(seen, keys)

    idle = np.zeros(actions.shape, np.int32 if isinstance(actions, Discrete) else np.float32)

    def advance(state: Any, params: Any) -> Any:
        return environment.step_env(jax.random.key(0), state, jnp.asarray(idle), params)[1]

    if type(environment).__module__.startswith("gymnax."):
        state = jax.eval_shape(lambda: start(jax.random.key(0), params)[0])
        try:  # before version 1, SimpleBandit mixes up the fields of its state
            jax.eval_shape(lambda state: advance(advance(state, params), params), state)
        except Exception as error:
            cause = f"gymnax's own step fails ({summarise(error)})"
            raise InputError(f"{cause}; check its options, or run `{_GYMNAX}`") from error

    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        seen, after, reward, done, _ = environment.step_env(key, state, action, params)
        if not hasattr(environment, "is_truncated"):
            # Before version 1, `done` includes the time limit. A termination holds without it.
            longer = params.replace(max_steps_in_episode=params.max_steps_in_episode + 1)
            done &= environment.step_env(key, state, action, longer)[3]
        return typed_as(state, after), _chosen(seen, keys), jnp.squeeze(reward), jnp.squeeze(done)

    seen = environment.observation_space(params)
    observations = Discrete(seen.n) if hasattr(seen, "n") else _observations(start, params)
    return {
        "reset": widened(start, advance),
        "step": step,
        "params": params,
        "observation_space": observations,
        "action_space": actions,
        "horizon": horizon,
    }


def _with_floats(params: Any, defaults: Any) -> Any:
    """A whole number given for a float becomes one, since gymnax's `lax.select` will not mix."""
    names = [name for name, value in vars(params).items() if type(value) is int]
    floats = [name for name in names if isinstance(getattr(defaults, name, None), float)]
    return params.replace(**{name: float(getattr(params, name)) for name in floats})


def _actions(space: Any) -> Space:
    if hasattr(space, "n"):
        return Discrete(space.n)
    if not hasattr(space, "low"):
        raise InputError(f"the actions are a {type(space).__name__}; use a Box or a Discrete")
    return Box(np.broadcast_to(space.low, space.shape), space.high)


def _observations(reset: Callable[..., tuple[Any, jax.Array]], params: Any) -> Box:
    """Unbounded, since these libraries state no bounds, or do not keep to them."""
    shape = jax.eval_shape(lambda: reset(jax.random.key(0), params)[1]).shape
    return Box(np.full(shape, -np.inf), np.inf)


def _chosen(observation: Any, keys: str | None) -> jax.Array:
    if not isinstance(observation, Mapping):
        if keys is not None:
            raise InputError(f"the observation is one array; leave out observation={keys}")
        return observation
    default = next(iter(observation)) if len(observation) == 1 else "state"
    wanted = [key.strip() for key in str(default if keys is None else keys).split("+")]
    if missing := [key for key in wanted if key not in observation]:
        advice = suggest(missing[0], observation)
        raise InputError(f"the observations have no key {missing[0]!r}; set observation. {advice}")
    return jnp.concatenate([jnp.ravel(observation[key]) for key in wanted])
