import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import portalocker
import pytest

import rcjax
from rcjax.results import claim, files, locks
from rcjax.results.manifest import Manifest
from rcjax.verbs.exact.question import Question

WANTED = Manifest("sweep", [], {}, [])
SHARD = """
import pathlib, sys
from rcjax.results import claim, manifest
wanted = manifest.Manifest("sweep", [], {}, [])
taken = claim.Claim(pathlib.Path(sys.argv[1]), wanted, range(1, 1024, 3))
print(flush=True)
input()
"""


@pytest.fixture
def cues():
    halves = [0.5, 0.5]
    fields = {"horizon": 1, "initial": halves, "transition": [[halves] * 2] * 2}
    return [
        rcjax.finite_task(**fields, reward=[[1, 0], [0, 1]], threshold=each, name=f"cues {each}")
        for each in (1, 0.5)
    ]


def test_shards_exclude_each_other_only_where_they_overlap_and_while_they_live(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SHARD, tmp_path], **pipes) as other:
        assert other.stdout.readline()
        for parts in (range(0, 1024, 3), range(2, 1024, 6), range(0), [0]):
            with claim.Claim(tmp_path, WANTED, parts):
                pass
        for parts in (range(1, 1024, 3), range(0, 1024, 2), [1021]):
            with pytest.raises(ValueError, match="another process is doing this work"):
                claim.Claim(tmp_path, WANTED, parts)
        other.kill()
    with claim.Claim(tmp_path, WANTED, range(1024)):
        pass
    assert {each.name for each in tmp_path.iterdir()} == {".lock", "run.json"}


def test_a_second_exact_answer_for_one_folder_is_refused(cues, tmp_path, monkeypatch):
    solve = Question.solve

    def interrupted(question):
        monkeypatch.undo()
        for rival in (
            lambda: rcjax.order(cues[::-1], exact=True, out=tmp_path),
            lambda: rcjax.exact(*cues, out=tmp_path),
            lambda: claim.Claim(tmp_path, WANTED, [7]),
        ):
            with pytest.raises(ValueError, match="another process is doing this work"):
                rival()
        return solve(question)

    monkeypatch.setattr(Question, "solve", interrupted)
    assert rcjax.order(cues, exact=True, out=tmp_path) == rcjax.load(tmp_path)
    with pytest.raises(ValueError, match="not empty"):
        rcjax.order(cues[::-1], exact=True, out=tmp_path)
    assert json.loads((tmp_path / "order.json").read_bytes())["tasks"] == ["cues 1", "cues 0.5"]


def test_a_disk_too_full_for_the_folder_still_gives_the_answer(cues, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(files.Unsaved, match="No space left") as failure:
        rcjax.exact(*cues, out=tmp_path / "run")
    assert failure.value.result.complexity == 0.5


def test_a_file_system_without_locks_takes_an_answer_but_no_long_run(cues, tmp_path, monkeypatch):
    def refuse(*_):
        raise portalocker.LockException(OSError(errno.ENOLCK), "No locks available")

    monkeypatch.setattr(locks, "_lock", refuse)
    with pytest.raises(ValueError, match=r"refuses locks \(No locks available\)"):
        claim.Claim(tmp_path, WANTED, [0])
    assert rcjax.exact(*cues, out=tmp_path) == rcjax.load(tmp_path)


def test_a_run_that_is_withdrawn_leaves_nothing(tmp_path):
    with claim.Claim(tmp_path / "new" / "run", WANTED, [0]) as taken:
        taken.withdraw()
    assert [*tmp_path.iterdir()] == []
