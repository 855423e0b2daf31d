from pathlib import Path

import pytest

from rcjax.core.rules import RULES
from rcjax.estimate import grid
from rcjax.verbs.sweep import file as sweep_file

EXAMPLES = Path(__file__).parents[2] / "docs" / "sweeps"
TASKS = 'task1 = "cartpole-up"\ntask2 = "cartpole-down"\n'


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "sweep.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return sweep_file.read(path)

    return read


@pytest.mark.parametrize(("figure", "cells"), [(2, 100), (3, 270), (4, 600)])
def test_the_examples_have_the_papers_sizes(figure, cells):
    problems = sweep_file.read(EXAMPLES / f"figure-{figure}.toml")
    assert sum(grid.size(problem.settings) for problem in problems) == cells


def test_every_combination_once(read):
    problems = read(
        TASKS + 'encoder = ["affine", "MLP:8", "mlp:8"]\n'
        "[vary.task1]\nobs.delay = [1, 2]\n[vary.both]\ngravity = 5"
    )
    assert [tuple(problem.names.values()) for problem in problems] == [
        (f"cartpole-up,obs.delay={delay},gravity=5", "cartpole-down,gravity=5", encoder, "mlp:32")
        for delay in (1, 2)
        for encoder in ("affine", "mlp:8")
    ]
    assert problems[0].second._known is problems[-1].second._known  # its experts train once


def test_options_vary_in_the_files_order(read):
    problems = read(TASKS + "[vary.Both]\ngravity = [5, 6]\n[vary.task1]\nforce = [7, 8]")
    assert [each.first.name for each in problems] == [
        f"cartpole-up,gravity={gravity},force={force}" for gravity in (5, 6) for force in (7, 8)
    ]


def test_a_file_as_an_editor_saves_it(read):
    [problem] = read(f"\ufeff# mine\n\n{TASKS}Seeds = 2\nALPHAS = 10\n".replace("\n", "\r\n"))
    assert (problem.settings.seeds, problem.settings.alphas) == (2, (10,))


def test_a_sweep_takes_a_rule(read):
    [problem] = read(TASKS + 'rule = "extragradient"')
    assert problem.settings.game_rule is RULES["extragradient"]
    with pytest.raises(ValueError, match="unknown rule 'optimistic'"):
        read(TASKS + 'rule = "optimistic"')


def test_files_are_found_beside_the_sweep(read, tmp_path):
    (tmp_path / "mine.py").write_text("from tests.probes import quiz")
    assert len(read('pairs = [["mine.py:quiz", "mine.py:quiz"]]')) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TASKS + "sedes = 3", "unknown key 'sedes'; did you mean seeds"),
        (TASKS + "[vary.task3]\ngravity = 1", "unknown key 'vary.task3'; did you mean task"),
        (TASKS + "[vary.task1]\ngravty = [1]", "did you mean gravity"),
        (TASKS + "[vary.task1]\ngravity = [1]\nseeds = 3", "move it above the first table"),
        (TASKS + '[vary.task1]\ngravity = "1,2"', "list single values"),
        (TASKS + "vary = 3", "vary must be a table of tables"),
        (TASKS + "vary.task1 = 3", "vary must be a table of tables"),
        (TASKS + "seeds = 2\nSeeds = 3", "set twice"),
        (TASKS + "seeds = [1, 2]", "whole number"),
        (TASKS + "alphas = []", "alphas is empty"),
        (TASKS + "encoder = 32", "names in quotes"),
        (TASKS + 'pairs = [["a", "b"]]', "not both"),
        ('pairs = ["cartpole-up", "cartpole-down"]', "must be a list of"),
        ("", "name the tasks"),
        ("task1 = cartpole-up", "not valid TOML.*line 1"),
        (TASKS.encode("utf-16"), "not UTF-8"),
        (TASKS + f"[vary.both]\na = {[*range(999)]}\nb = {[*range(999)]}", "limit is 1,024"),
        (TASKS + f"seeds = 500\n[vary.both]\ngravity = {[*range(1, 99)]}", "limit is 200,000"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_is_named_before_anything_compiles(read, content, message, compilations):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert compilations == []


def test_the_home_of_an_unknown_user_is_a_missing_file():
    with pytest.raises(ValueError, match="check the path"):
        sweep_file.read("~nobody-at-all/sweep.toml")


def test_costly_tasks_play_their_games_together(read):
    problems = read(
        'task1 = "walker2d,physics=c"\ntask2 = "walker2d,physics=c"\nvary.task1.speed = [0.6, 0.8]'
    )
    assert problems[0].settings == problems[1].settings
