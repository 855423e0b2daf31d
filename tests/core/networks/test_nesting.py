import pytest

from rcjax.core.networks.function_spaces import holds, parse


@pytest.mark.parametrize(
    ("first", "second", "nested"),
    [
        ("identity", "permutation", True),
        ("permutation", "any", True),
        ("affine:0.1", "affine:0.5", True),
        ("diagonal", "affine", True),
        ("diagonal", "affine:0.5", False),
        ("affine", "mlp:8", True),
        ("affine", "gru:8", True),
        ("mlp:8", "gru:8", False),
        ("affine+history:2", "mlp:8+history:4", True),
        ("affine+history:2", "mlp:8", False),
        ("mlp:32", "mlp:32x32", True),
        ("mlp:32x16", "mlp:64x16", True),
        ("mlp:64", "mlp:32x32", False),
        ("mlp:32", "mlp:32x4", False),
        ("mlp:32x32", "mlp:128", False),
    ],
)
def test_only_a_space_that_holds_another_inherits_its_adapters(first, second, nested):
    lower, upper = (parse("encoder", each, skip=True) for each in (first, second))
    assert (holds(upper, lower), holds(lower, upper)) == (nested, False)
