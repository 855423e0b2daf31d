import functools
import importlib
import json

import jax
import numpy as np
import pytest

import rcjax
from rcjax.interop.brax import checkpoint as brax_checkpoint
from tests.policies.test_importing import FREE, OBSERVATIONS, acted, sized


def saved(folder, agent="ppo", keyed=False, steps=(10,), **options):
    """Writes checkpoints, of which only the last is trained, for brax's actions and inference."""
    from brax.training.acme import running_statistics, specs

    networks, checkpoint = (
        importlib.import_module(f"brax.training.agents.{agent}.{part}")
        for part in ("networks", "checkpoint")
    )
    factory = functools.partial(getattr(networks, f"make_{agent}_networks"), **options)

    def shaped(value):
        return {"state": value, "privileged": value} if keyed else value

    network = factory(shaped(4), 4, preprocess_observations_fn=running_statistics.normalize)
    normaliser = running_statistics.init_state(shaped(specs.Array((4,), np.float32)))
    normaliser = running_statistics.update(normaliser, shaped(3 * OBSERVATIONS + 1))
    params = normaliser, network.policy_network.init(jax.random.key(0))
    configuration = checkpoint.network_config(shaped(4), 4, True, factory)
    for step in steps[:-1]:
        checkpoint.save(folder, step, jax.tree.map(lambda leaf: 0 * leaf, params), configuration)
    checkpoint.save(folder, steps[-1], params, configuration)
    policy = networks.make_inference_fn(network)(params, deterministic=True)
    return policy(shaped(OBSERVATIONS), None)[0], policy


@pytest.mark.parametrize(
    ("agent", "options", "keyed"),
    [
        ("ppo", {}, False),
        ("ppo", {"distribution_type": "normal", "mean_clip_scale": 0.7}, True),
        ("sac", {"policy_network_layer_norm": True, "hidden_layer_sizes": (8, 8)}, False),
    ],
)
def test_a_checkpoint_that_brax_wrote_acts_as_in_brax(agent, options, keyed, tmp_path):
    expected, _ = saved(tmp_path, agent, keyed, steps=(5, 10), **options)
    np.testing.assert_allclose(acted(tmp_path, FREE), expected, atol=1e-5)


def test_a_checkpoint_that_brax_would_read_otherwise_is_refused(tmp_path, monkeypatch):
    expected, inference = saved(
        tmp_path, "sac", policy_network_layer_norm=True, hidden_layer_sizes=(8, 8)
    )
    with monkeypatch.context() as patch:
        patch.setattr(brax_checkpoint, "_LAYER_NORM_EPSILON", 0.1)
        with pytest.raises(ValueError, match=r"entry \d of an action is .* in brax's own"):
            rcjax.import_policy(tmp_path, FREE)

    file = brax_checkpoint.find(tmp_path)
    configuration = json.loads(file.read_text())
    for change, advice in [
        ({"policy_network_layer_norm": False}, r"LayerNorm_0/bias is of shape \(8,\) .* absent"),
        ({"hidden_layer_sizes": [8, 9]}, r"is of shape \(8,\) in the checkpoint, but .*\(9,\)"),
        ({"residual": True}, "cannot build .* 'residual'"),
    ]:
        options = configuration["network_factory_kwargs"] | change
        file.write_text(json.dumps(configuration | {"network_factory_kwargs": options}))
        with pytest.raises(ValueError, match=advice):
            rcjax.import_policy(tmp_path, FREE)

    file.rename(file.with_name("bc_network_config.json"))
    with pytest.raises(ValueError, match="neither PPO nor SAC; pass brax's inference"):
        rcjax.import_policy(tmp_path, FREE)
    found = acted(lambda observation: inference(observation, None)[0], FREE)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_squashed_policy_asks_for_its_range_and_the_last_step_is_taken(tmp_path):
    wanted, _ = saved(tmp_path, steps=(900, 1000))
    for step in [*tmp_path.iterdir()]:
        step.rename(tmp_path / step.name.lstrip("0"))
    task = sized(rcjax.Box(np.zeros(4), 2))
    with pytest.raises(ValueError, match="actions=rescale"):
        rcjax.import_policy(tmp_path, task)
    np.testing.assert_allclose(acted(f"{tmp_path},actions=rescale", task), wanted + 1, atol=1e-5)
