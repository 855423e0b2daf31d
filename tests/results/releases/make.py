"""Stores a run of each kind with one release of rcjax, and the actions of that release's policies.

Run it with the release and Stable-Baselines3 on PYTHONPATH: `python make.py COMMIT [KIND…]`.
"""

import functools
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import onnx.parser
import tasks

import rcjax

RELEASES = ("887849c", "1781d71", "d62660a")
RELEASE = sys.argv[1]
HERE = Path(__file__).resolve().parent
QUICK = {"preset": "quick", "progress": False}
GAME = {"seeds": 2, "alphas": [0.1], "encoder": "mlp:4", "decoder": "affine", **QUICK}
if RELEASE == "d62660a":
    GAME["policy_space"] = "mlp:4"
BOTH = [{"adapted": True}, {"adapted": False}]
# Some lie outside the tasks' boxes, where policies clip.
SEEN = np.random.default_rng(0).uniform([0.5, -5.5], [4, -1], (6, 2)).round(2).tolist()
KINDS = {}


def since(release):
    def register(make):
        if RELEASES.index(release) <= RELEASES.index(RELEASE):
            KINDS[make.__name__] = make
        return make

    return register


def carried(policy, out, **options):
    """From a task that pays for the policy's own first action, to one with other boxes."""
    act = rcjax.import_policy(policy, tasks.reach())
    if hasattr(act, "initial_state"):
        step = tasks.stepping(lambda seen: act(act.initial_state, seen)[1])
    else:
        step = tasks.stepping(act)
    ends = tasks.reach(step=step), tasks.reach(0.7, 0.5, 3.0, step)
    rcjax.transfer(policy, *ends, out=out, **(options or {"ladder": "affine"}), **QUICK)
    return BOTH


def graph(inputs, outputs, nodes):
    weights = "w = Constant <value = float[2, 2] {0.6, -0.2, 0.3, 0.5}> ()"
    head = '<ir_version: 8, opset_import: ["" : 13]>'
    text = f"{head} policy ({inputs}) => ({outputs}) {{ {weights} {nodes} }}"
    onnx.save(onnx.parser.parse_model(text), "policy.onnx")
    np.savez("stats.npz", mean=[2, -3.5], var=[0.01, 0.8])  # the default clip takes hold
    return "policy.onnx,actions=rescale,stats=stats.npz"


def pairs(count, solvers):
    ends = [(source, target) for source in range(count) for target in (None, *range(count))]
    return [{"source": s, "target": t, "solver": n} for s, t in ends for n in range(solvers)]


@since("887849c")
def comparison(out):
    rcjax.compare(tasks.moved(), tasks.reach(), out=out, **GAME)
    return BOTH


@since("887849c")
def function(out):
    carried(tasks.teacher, out, encoder=tasks.ENCODER, decoder="mlp:4")
    return [each | {"code": True} for each in BOTH]


@since("887849c")
def onnx_file(out):
    nodes = "sum = MatMul(obs, w) action = Tanh(sum) value = Neg(sum)"
    ends = "float[1, 2] obs", "float[1, 2] action, float[1, 2] value"
    return carried(graph(*ends, nodes), out)


@since("887849c")
def nested(out):
    """The policy is itself the adapted policy of a run."""
    shutil.copytree(HERE / RELEASE / "onnx_file", "inner")
    rcjax.transfer("inner", tasks.moved(), tasks.reach(), out=out, ladder="affine", **QUICK)
    return BOTH


@since("887849c")
def brax_checkpoint(out):
    from brax.training.acme import running_statistics, specs
    from brax.training.agents.ppo import checkpoint, networks

    factory = functools.partial(networks.make_ppo_networks, policy_hidden_layer_sizes=(4,))
    network = factory(2, 2, preprocess_observations_fn=running_statistics.normalize)
    normaliser = running_statistics.init_state(specs.Array((2,), np.float32))
    normaliser = running_statistics.update(normaliser, np.float32(SEEN))
    params = normaliser, network.policy_network.init(jax.random.key(0))
    configuration = checkpoint.network_config(2, 2, True, factory)
    checkpoint.save(Path("brax").resolve(), 1, params, configuration)
    return carried("brax,actions=rescale", out)


@since("1781d71")
def baselines(out):
    import gymnasium
    import stable_baselines3

    environment = gymnasium.Env()
    environment.observation_space = gymnasium.spaces.Box(tasks.SEEN.low, tasks.SEEN.high)
    environment.action_space = gymnasium.spaces.Box(tasks.acted().low, tasks.acted().high)
    options = {"policy_kwargs": {"net_arch": [5]}, "buffer_size": 1, "seed": 0}
    stable_baselines3.SAC("MlpPolicy", environment, **options).save("sac.zip")
    return carried("sac.zip,stats=none", out)


@since("1781d71")
def order(out):
    rcjax.order(tasks.moved(), tasks.reach(), out=out, **GAME)
    return [each | {"source": 1 - at, "target": at} for each in BOTH for at in (0, 1)]


@since("1781d71")
def distance(out):
    rcjax.distance(tasks.reach(), tasks.moved(), solvers=2, out=out, **QUICK)
    return pairs(2, 2)


@since("d62660a")
def distance_saved_again(out):
    """This release lost the centre of a decoder's box, so the actions are those of the first."""
    rcjax.load(HERE / "1781d71/distance").save(out)
    return json.loads((HERE / "1781d71/distance/actions.json").read_text())


@since("d62660a")
def training(out):
    rcjax.train(tasks.reach(), policy_space="gru:3", out=out, **QUICK)
    return [{}]


@since("d62660a")
def memory(out):
    nodes = "both = Add(obs, h_in) sum = MatMul(both, w) action = Tanh(sum) h_out = Sin(sum)"
    ends = "float[1, 2] obs, float[1, 2] h_in", "float[1, 2] action, float[1, 2] h_out"
    return carried(graph(*ends, nodes), out, ladder="affine+history:2")


def record(out, asked):
    if "actions" in asked:
        return asked
    options = {key: value for key, value in asked.items() if key != "code"}
    code = {}
    if asked.get("code"):
        code = {"policy": tasks.teacher}
        code |= {"encoder": tasks.ENCODER} if out.name == "function" else {}
    policy, actions = rcjax.load_policy(out, **options, **code), []
    state = getattr(policy, "initial_state", None)
    for observation in map(np.array, SEEN):
        if state is None:
            action = policy(observation)
        else:
            state, action = policy(state, observation)
        actions.append(np.float64(action).round(6).tolist())
    return {"options": options, "seen": SEEN, "actions": actions}


for kind in sys.argv[2:] or KINDS:
    os.chdir(tempfile.mkdtemp())  # a run keeps the names of its files
    out, place = Path(kind), HERE / RELEASE / kind
    records = [json.dumps(record(out, asked)) for asked in KINDS[kind](out)]
    place.mkdir(parents=True)
    for file in out.iterdir():
        if file.stem != "run" and file.suffix in (".json", ".npz"):
            shutil.copy(file, place)
    (place / "actions.json").write_text("[\n" + ",\n".join(records) + "\n]\n")
