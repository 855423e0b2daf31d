import numpy as np
import pytest

from rcjax.interop import statistics


def read(folder, text, shape=(2,), encoding="utf-8"):
    (folder / "stats.json").write_text(text, encoding)
    return statistics.read(folder / "stats.json", shape)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '{"mean": [1030, -1], "var": [4, 9]}\r\n\r\n',
        '{"STD": [[2.0], [3.0]], "mean": ["1.03e3", "-1"]}',
        '{"mean": [1030, -1], "var": [4, 9], "std": [2, 3], "count": 7}',
        '{"mean": [1030, -1], "std": [2, 3], "eps": 1e-8}',
        '{"mean": [1030, -1], "variance": [3, 8], "epsilon": 1}',
    ],
)
def test_ways_to_write_the_same_statistics(text, encoding, tmp_path):
    found = {key: value.tolist() for key, value in read(tmp_path, text, (2,), encoding).items()}
    assert found == {"mean": [1030, -1], "std": [2, 3], "clip": np.inf}


def test_a_huge_clip_is_none(tmp_path):
    assert read(tmp_path, '{"mean": [0, 0], "var": [1, 1], "clip": 1e300}')["clip"] == np.inf


@pytest.mark.parametrize(
    ("rest", "advice"),
    [
        ('"var": [1, 1], "var": [4, 4]', "var twice"),
        ('"var": [1, 1], "Variance": [4, 4]', "var twice"),
        ('"var": [1, 1], "std": [2, 2]', "std and var suggest different"),
        ('"std": [1, 1], "epsilon": 0.01', "std and epsilon suggest different"),
        ('"var": [1, 1], "clip": true', "clip must be numbers"),
        ('"var": [1, "1,5"]', "var must be numbers .*'1,5'"),
        ('"var": {"a": 1, "b": 1}', "var must be numbers"),
        ('"var": [1, null]', "var finite"),
        ('"std": [1, 1e-60]', "std finite and above 0"),
        ('"std": [1, 1e39]', "std finite"),
        ('"var": [1, 1],', "line 1 column"),
    ],
)
def test_ambiguous_statistics_name_the_cause(rest, advice, tmp_path):
    with pytest.raises(ValueError, match=advice):
        read(tmp_path, '{"mean": [0, 0], ' + rest + "}")


def test_transposed_statistics_are_refused(tmp_path):
    np.savez(tmp_path / "stats.npz", mean=np.zeros((3, 2)), var=np.ones(6))
    with pytest.raises(ValueError, match=r"mean has shape \(3, 2\); give it \(2, 3\)"):
        statistics.read(tmp_path / "stats.npz", (2, 3))


def test_the_size_limit_holds_for_what_is_compressed(tmp_path):
    np.savez_compressed(tmp_path / "stats.npz", mean=np.zeros(statistics.MAX_BYTES, np.int16))
    with pytest.raises(ValueError, match="over 10 MB"):
        statistics.read(tmp_path / "stats.npz", (2,))


def test_entries_of_a_dict_are_laid_out_in_the_tasks_order(tmp_path):
    np.savez(tmp_path / "stats.npz", **{"mean/Goal": [5, 6], "std/Goal": [2, 3]}, clip=4)
    found = statistics.read(tmp_path / "stats.npz", (3,), {"arm": 1, "Goal": 2})
    assert np.array([*found.values()]).tolist() == [[0, 5, 6], [1, 2, 3], [np.inf, 4, 4]]
    with pytest.raises(ValueError, match="an entry 'Goal', and the observations have none"):
        statistics.read(tmp_path / "stats.npz", (3,), {"arm": 3})
