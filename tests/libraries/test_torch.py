"""Run by `.ci/libraries --all`: what PyTorch's exporters write, against PyTorch itself."""

import numpy as np
import pytest

import rcjax
from tests import documented
from tests.policies.test_importing import FREE
from tests.policies.test_recurrent import SEEN, played

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def head():
    return nn.Sequential(nn.Linear(5, 6), nn.ELU(), nn.Linear(6, 4))


class Stepping(nn.Module):
    """In the layout of rsl_rl and Isaac Lab."""

    def __init__(self, kind, layers):
        super().__init__()
        self.rnn, self.actor = getattr(nn, kind)(4, 5, layers), head()
        self.zeros = [torch.zeros(layers, 1, 5) for _ in range(1 + (kind == "LSTM"))]

    def forward(self, obs, h_in, c_in=None):
        units, state = self.rnn((obs - 0.5)[None] / 2, h_in if c_in is None else (h_in, c_in))
        return self.actor(units[0]), *([state] if c_in is None else state)


@pytest.mark.parametrize(
    ("kind", "layers", "opset", "is_named"),
    [
        ("LSTM", 1, 11, True),
        ("LSTM", 2, 11, False),
        ("LSTM", 2, 18, True),
        ("GRU", 2, 11, True),
        ("GRU", 1, 18, False),
        ("RNN", 2, 11, True),
    ],
)
def test_a_recurrent_actor_acts_as_in_pytorch(kind, layers, opset, is_named):
    if opset == 18:
        pytest.importorskip("onnxscript")
    module, wanted = Stepping(kind, layers).eval(), []
    for episode in np.split(SEEN, 2):
        state = module.zeros
        for observation in episode:
            action, *state = module(torch.tensor(observation)[None], *state)
            wanted.append(action[0].detach().numpy())
    count = 1 + len(module.zeros)
    names = {
        "input_names": ["obs", "h_in", "c_in"][:count],
        "output_names": ["actions", "h_out", "c_out"][:count],
    }
    options = {"opset_version": opset, "dynamo": opset == 18, **(names if is_named else {})}
    torch.onnx.export(module, (torch.zeros(1, 4), *module.zeros), "policy.onnx", **options)
    np.testing.assert_allclose(
        played(rcjax.import_policy("policy.onnx", FREE), SEEN), wanted, atol=1e-5
    )


class Buffered(nn.Module):
    """With the parts and names of legged_gym's export."""

    def __init__(self):
        super().__init__()
        self.memory, self.actor = nn.LSTM(4, 5, 2), head()
        for name in ("hidden_state", "cell_state"):
            self.register_buffer(name, torch.zeros(2, 1, 5))

    def forward(self, seen):
        units, state = self.memory(seen[None], (self.hidden_state, self.cell_state))
        self.hidden_state.copy_(state[0])
        self.cell_state.copy_(state[1])
        return self.actor(units[0])


@pytest.mark.parametrize("file", ["policy.pt", "policy_lstm_1.pt"])
def test_torchscript_comes_in_as_the_docs_say(file):
    module = Buffered() if "lstm" in file else nn.Sequential(nn.Linear(4, 5), head())
    for name in (file, "script.zip"):
        torch.jit.script(module).save(name)
    for given in (file, "script.zip", torch.jit.load(file), module):
        with pytest.raises(ValueError, match=r"export it to ONNX, as docs/policies\.md shows"):
            rcjax.import_policy(given, FREE)
    wanted = []
    with torch.no_grad():
        for episode in np.split(SEEN, 2):
            script = torch.jit.load(file)
            wanted += [script(torch.tensor(each)[None])[0].numpy() for each in episode]
    documented.run(documented.block("policies.md", f'load("{file}"'), size=4)
    np.testing.assert_allclose(
        played(rcjax.import_policy("policy.onnx", FREE), SEEN), wanted, atol=1e-5
    )


def test_a_state_in_buffers_is_not_exported_as_a_constant():
    torch.onnx.export(Buffered().eval(), (torch.zeros(1, 4),), "policy.onnx", dynamo=False)
    with pytest.raises(ValueError, match="would forget its state"):
        rcjax.import_policy("policy.onnx", FREE)
