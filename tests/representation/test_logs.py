import warnings

import h5py
import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from rcjax.representation.logs import files

LENGTHS = (5, 3, 4)
FIELDS = ("observations", "actions", "next_observations", "episodes", "rewards", "values")


def read(source, discount=0.5, **columns):
    return files.read(source, {role: names.split(",") for role, names in columns.items()}, discount)


@pytest.fixture
def arrays():
    """The first episode meets a time limit, and the others terminate."""
    generator = np.random.default_rng(0)
    paths = [generator.normal(size=(length + 1, 2)) for length in LENGTHS]
    rows = np.arange(sum(LENGTHS))
    return {
        "observations": np.vstack([path[:-1] for path in paths]),
        "next_observations": np.vstack([path[1:] for path in paths]),
        "actions": generator.normal(size=(len(rows), 1)),
        "rewards": generator.normal(size=len(rows)),
        "terminals": np.isin(rows, (7, 11)),
        "timeouts": rows == 4,
    }


@pytest.fixture
def table(arrays):
    return pd.DataFrame(
        {
            "episode": np.repeat(["b", "a", "c"], LENGTHS),
            **{f"obs_{i}": arrays["observations"][:, i] for i in range(2)},
            "action": arrays["actions"][:, 0],
            "reward": arrays["rewards"],
            **{f"next_obs_{i}": arrays["next_observations"][:, i] for i in range(2)},
            "terminal": arrays["terminals"],
            "obstacle": "a remark, unused",
        }
    )


def assert_same(found, expected):
    for field in FIELDS:
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field), field)


def test_rows_are_never_paired_across_episodes():
    log = {"observations": np.arange(6), "actions": np.zeros(6), "timeouts": [0, 0, 1, 0, 0, 1]}
    assert read(log).next_observations.ravel().tolist() == [1, 2, 4, 5]
    assert read({**log, "next_observations": np.arange(6) + 0.5}).episodes.tolist() == [
        0,
        0,
        0,
        1,
        1,
        1,
    ]


def test_returns_leave_out_steps_whose_tail_was_cut():
    ends = {"terminals": np.arange(13) == 2, "timeouts": np.arange(13) == 12}
    seen = np.arange(13.0)
    log = {"observations": seen, "next_observations": seen, "actions": seen, "rewards": np.ones(13)}
    whole = [2 - 0.5**steps for steps in (2, 1, 0, 9, 8, 7, 6)]
    np.testing.assert_allclose(read({**log, **ends}).values, whole + [np.nan] * 6)


def test_npz_and_hdf5_and_a_file_without_timeouts(arrays, tmp_path):
    np.savez(tmp_path / "log.npz", **{name.title(): each for name, each in arrays.items()})
    with h5py.File(tmp_path / "log.HDF5", "w") as file:
        file.update({**arrays, "infos/qpos": np.zeros(3), "rewards": arrays["rewards"][:, None]})
    older = {name: each for name, each in arrays.items() if name != "timeouts"}
    ended = arrays["terminals"] | arrays["timeouts"]
    renamed = {name.replace("observations", "obs"): each for name, each in older.items()}
    for source in (tmp_path / "log.npz", tmp_path / "log.HDF5", older, renamed | {"dones": ended}):
        assert_same(read(source), read(arrays))


@pytest.mark.parametrize("layout", ["hdf5", "arrow"])
def test_a_dataset_that_minari_wrote(arrays, tmp_path, monkeypatch, layout):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episodes = [
        EpisodeBuffer(
            observations=np.vstack(
                [arrays["observations"][rows], arrays["next_observations"][rows[-1]]]
            ),
            actions=arrays["actions"][rows],
            rewards=arrays["rewards"][rows].tolist(),
            terminations=arrays["terminals"][rows].tolist(),
            truncations=arrays["timeouts"][rows].tolist(),
        )
        for rows in np.split(np.arange(12), np.cumsum(LENGTHS)[:-1])
    ]
    boxes = {
        f"{k}_space": spaces.Box(-9, 9, (n,), np.float64)
        for k, n in (("observation", 2), ("action", 1))
    }
    with warnings.catch_warnings(action="ignore"):  # that it has no author
        minari.create_dataset_from_buffers("mine-v0", episodes, data_format=layout, **boxes)
    assert files.is_log(str(tmp_path / "mine-v0"))
    assert_same(read(tmp_path / "mine-v0"), read(arrays))


def test_parquet_with_plain_columns_and_with_lists(arrays, table, tmp_path):
    table.to_parquet(tmp_path / "plain.parquet")
    listed = table.drop(columns=["obs_0", "obs_1"]).assign(seen=[*arrays["observations"]])
    listed.to_parquet(tmp_path / "lists.parquet")
    assert_same(read(tmp_path / "plain.parquet"), read(arrays))
    assert_same(read(tmp_path / "lists.parquet", observation="seen"), read(arrays))


@pytest.mark.parametrize(
    "saved",
    [
        lambda table: table.to_csv(),
        lambda table: table.iloc[[4, 3, 2, 1, 0, *range(5, 12)]].to_csv(index_label="step"),
        lambda table: table.iloc[:, [0, 1, 2, 3, 4, 6, 5, 7]].to_csv(index=False),
        lambda table: table.to_csv(index=False, sep="\t"),
        lambda table: table.to_csv(index=False, quoting=1),
        lambda table: (
            "\ufeff" + table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
        ),
        lambda table: "Episode log,,\n,,\n" + table.to_csv(index=False).replace("\n", ",\n,,\n\n"),
        lambda table: "sep=;\n" + table.to_csv(index=False, sep=";").upper(),
        lambda table: table.iloc[[0, 5, 1, 6, 2, 8, 7, 9, 3, 4, 10, 11]].to_csv(index=False),
    ],
)
def test_a_csv_as_people_save_it(arrays, table, tmp_path, saved):
    (tmp_path / "log.csv").write_bytes(saved(table).encode())
    assert_same(read(tmp_path / "log.csv"), read(arrays))


def test_named_columns_and_a_closing_row_for_each_episode(tmp_path):
    rows = "Run,x[0],joint_a,u\n1,0,5,1\n1,1,6,1\n1,2,7,\n2,3,8,0\n2,4,9,0\n2,5,9,\n"
    (tmp_path / "log.csv").write_text(rows)
    data = read(tmp_path / "log.csv", episode="run", observation="x[0],joint_*", action="u")
    assert data.next_observations.tolist() == [[1, 6], [2, 7], [4, 9], [5, 9]]
    assert data.rewards is data.values is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="episode"), "no episode column among obs_0"),
        (lambda table: table.drop(columns="action"), "--action-columns"),
        (lambda table: table.drop(columns="next_obs_1"), "next_observations has 1"),
        (lambda table: table.assign(rewards=1), "reward and rewards could both"),
        (
            lambda table: table.assign(obs_1=table.obs_1.mask(table.index == 6)),
            "observations is empty, NaN.*line 8",
        ),
        (lambda table: table.assign(action="left"), "column 'action' must hold numbers"),
        (lambda table: table.assign(episode=None), "episode is empty in line 2"),
        (lambda table: table[:2], "2 transitions"),
        (lambda table: table[:0], "no rows"),
    ],
)
def test_a_faulty_table_names_its_cause(table, tmp_path, change, message):
    change(table).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.zeros(11)}, "observations has 12 rows and rewards has 11"),
        ({"rewards": np.full(12, np.inf)}, "rewards is empty, NaN or infinite in 12 rows"),
        ({"actions": np.array([{}] * 12)}, "allow_pickle"),
        ({"actions": None, "moves": np.zeros(12)}, "no array 'actions', only .*moves"),
    ],
)
def test_faulty_arrays_name_their_cause(arrays, tmp_path, change, message):
    np.savez(tmp_path / "log.npz", **{k: v for k, v in (arrays | change).items() if v is not None})
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "log.npz")


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        for name in ("observations", "actions"):
            file.create_dataset(name, (10**9, 10), "f4", chunks=True)
    with pytest.raises(ValueError, match="use fewer episodes"):
        read(tmp_path / "log.h5")


@pytest.mark.parametrize("suffix", ["npz", "h5", "parquet", "csv"])
def test_a_file_of_another_kind_gets_a_message(tmp_path, suffix):
    (tmp_path / f"log.{suffix}").write_bytes(b"\xff\xfe not this")
    with pytest.raises(ValueError, match=r"cannot read|no episode column"):
        read(tmp_path / f"log.{suffix}")


def test_an_hdf5_file_with_a_damaged_group_gets_a_message(arrays, tmp_path):
    with h5py.File(path := tmp_path / "log.h5", "w", libver="earliest") as file:
        file.update(arrays)
    path.write_bytes(path.read_bytes().replace(b"HEAP", bytes(4)))  # where a group has its names
    with pytest.raises(ValueError, match="cannot read"):
        read(path)


def test_a_closing_row_keeps_the_terminal_step_before_it(tmp_path):
    episode = "{0},0,1,0,false\n{0},1,1,5,true\n{0},2,,,\n"
    rows = "episode,obs,action,reward,terminal\n" + "".join(map(episode.format, "ab"))
    (tmp_path / "log.csv").write_text(rows)
    data = read(tmp_path / "log.csv")
    assert (data.rewards.tolist(), data.values.tolist()) == ([0, 5] * 2, [2.5, 5] * 2)
    assert data.next_observations.ravel().tolist() == [1, 2] * 2


def test_steps_that_repeat_are_refused_and_a_gap_cuts_its_episode(table, tmp_path):
    bare = table.drop(columns=["next_obs_0", "next_obs_1"]).assign(step=range(12))
    bare.drop(2).to_csv(tmp_path / "gap.csv")
    assert read(tmp_path / "gap.csv").episodes.tolist() == [0, 1, 2, 2, 3, 3, 3]
    pd.concat([bare, bare]).to_csv(tmp_path / "twice.csv")
    with pytest.raises(ValueError, match="step is empty or repeated"):
        read(tmp_path / "twice.csv")


def test_next_observations_are_never_taken_for_inputs(arrays, table, tmp_path):
    renamed = table.rename(columns={"next_obs_0": "obs_next_0", "next_obs_1": "obs_1_next"})
    renamed.to_csv(tmp_path / "log.csv")
    assert_same(read(tmp_path / "log.csv"), read(arrays))


def test_a_change_of_precision_ends_no_episode(arrays):
    mixed = {**arrays, "observations": np.float32(arrays["observations"])}
    del mixed["timeouts"]
    assert np.bincount(read(mixed).episodes).tolist() == [*LENGTHS]
