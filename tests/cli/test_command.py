import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import rcjax
from rcjax import cli

UP_DOWN = ["compare", "cartpole-up", "cartpole-down"]


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rcjax", *arguments])
        with pytest.raises(SystemExit) as exit_:
            cli.main()
        return exit_.value.code, *capsys.readouterr()

    return run


@pytest.mark.long  # CI runs the main job from the wheel.
@pytest.mark.parametrize(
    ("tasks", "complexity", "verdict"),
    [(UP_DOWN[1:], 0.753, "does-not-reduce"), (UP_DOWN[:0:-1], 0, "reduces")],
)
def test_the_main_job(command, tasks, complexity, verdict):
    code, output, progress = command("compare", *tasks, "--json")
    answer = json.loads(output)
    assert code == 0
    assert answer["complexity"] == pytest.approx(complexity, abs=0.01 if complexity else 0)
    assert answer["ceiling"] == answer["complexity"]
    assert (answer["verdict"], answer["basis"]) == (verdict, "bound")
    assert (answer["encoder"], answer["decoder"]) == ("mlp:32x32", "mlp:32")
    assert (answer["method"], answer["preset"]) == ("audited", "standard")
    assert answer["thresholds"] == [200, 200]
    assert (answer["cells"]["total"], answer["cells"]["failed"]) == (30, 0)
    assert "Playing the game" in progress
    files = {path.name for path in Path(answer["out"]).iterdir()}
    results = {"result.json", "policy.npz", "cells.csv", "alpha.png", "alpha.pdf", "report.html"}
    results |= {f"{name}.{kind}" for name in ("curves", "episodes") for kind in ("png", "pdf")}
    results |= {"curves.json", "episodes.npz", "recordings.npz"}
    assert files == {*results, "run.json", "work", ".lock"}


@pytest.mark.slow
def test_a_case_that_no_bound_settles(command):
    arguments = [
        "compare",
        "cartpole-up",
        "cartpole-up",
        "--preset=quick",
        "--seeds=1",
        "--out=self",
    ]
    code, output, _ = command(*arguments)
    assert code == 0
    assert "reduces (by search): No counterexample" in output
    assert rcjax.load("self").complexity <= 0.02


@pytest.mark.slow
def test_what_a_task_prints_stays_out_of_the_answer(command):
    Path("loud.py").write_text("from tests.probes import quiz\nprint('hello')")
    code, output, errors = command(
        "compare", "loud.py:quiz", "loud.py:quiz", "--preset=quick", "--json"
    )
    assert (code, json.loads(output)["verdict"]) == (0, "reduces")
    assert "hello" in errors


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["compare", "cartpole", "cartpole-up"], "did you mean cartpole-up"),
        ([*UP_DOWN, "--encoder", "mlp:big"], "such as mlp:32x32"),
        ([*UP_DOWN, "--alphas", "-1,1"], "use values from 0"),
        ([*UP_DOWN, "--alphas", "1;2"], "separate numbers with commas"),
        (
            ["compare", "cartpole-up", "cartpole-up,actions=continuous", "--decoder=identity"],
            "affine",
        ),
        (["compare", "cartpole-up", "bad.py:make"], "make them agree"),
        ([*UP_DOWN, "--seeds", "five"], "valid integer"),
        ([*UP_DOWN, "--sedes", "5"], "--seeds"),
        (UP_DOWN[:2], "Missing argument"),
        ([*UP_DOWN, "--out", "."], "new or empty folder"),
        (["reproduce", "figure-2"], "cartpole-alpha, cartpole-capacity"),
        ([*UP_DOWN, "--out", "~nouser/run"], "~nouser, which is no user's home"),
        (["report", "~nouser/run"], "~nouser, which is no user's home"),
        (["compare", "cartpole-up,gravity=1e39", "cartpole-up"], "too large for float32"),
        (["compare", f"cartpole-up,force={10**400}", "cartpole-up"], "too large for float32"),
        (["compare", "cartpole-up,pole_length=1e-46", "cartpole-up"], "would be 0 in float32"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(command, arguments, advice):
    Path("bad.py").write_text(
        "import dataclasses\nfrom tests.probes import counter\n"
        "def make(): return dataclasses.replace(counter(), step=lambda k, s, *_: (s, s, s, False))"
    )
    code, output, errors = command(*arguments)
    assert (code, output) == (2, "")
    assert errors.startswith("error: ")
    assert errors.count("\n") == 1
    assert advice in errors
    assert not Path("runs").exists()


@pytest.mark.slow
def test_exact_and_compare_agree_on_tasks_from_files(command):
    for name, reward in (("one", [[1, 0], [0, 1]]), ("two", [[1, 1], [0, 1]])):
        halves = [0.5, 0.5]
        fields = {"horizon": 2, "initial": halves, "transition": [[halves] * 2] * 2}
        Path(f"{name}.json").write_text(json.dumps({**fields, "reward": reward}))
    arguments = "one.json", "two.json", "--encoder=any", "--decoder=any", "--json"
    exact = json.loads(command("exact", *arguments)[1])
    assert (exact["complexity"], exact["hardest_policy"]) == (0.5, [1, 1])
    learnt = json.loads(command("compare", *arguments, "--preset=quick")[1])
    assert learnt["complexity"] == pytest.approx(0.5, abs=0.01)
    assert (learnt["verdict"], learnt["encoder"]) == (exact["verdict"], "any")
    assert rcjax.load_policy(learnt["out"], adapted=False)(0) == 1


def test_tasks_lists_names_and_options(command):
    listed = {task["name"]: task for task in json.loads(command("tasks", "--json")[1])["tasks"]}
    assert listed["cartpole-down"]["options"]["gravity"] == 9.8


def test_help_loads_no_heavy_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "rcjax", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "compare" in done.stdout
    assert "typer" in imported
    assert not imported & {"jax", "numpy", "pandas", "matplotlib"}


def test_every_public_name_loads():
    assert [getattr(rcjax, name).__name__ for name in rcjax.__all__] == rcjax.__all__


@pytest.fixture
def cues(tmp_path):
    task = {"horizon": 1, "initial": [0.5, 0.5], "transition": [[[1, 0]] * 2] * 2}
    (tmp_path / "cues.json").write_text(json.dumps({**task, "reward": [[1, 0], [0, 1]]}))
    return tmp_path / "cues.json"


@pytest.mark.parametrize(
    ("arguments", "room"),
    [(["exact"], 0), (["order", "--exact"], 0), (["order", "--exact"], 8000)],
)
def test_a_full_disk_loses_no_exact_answer_and_allows_the_repeat(
    command, cues, arguments, room, monkeypatch
):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python would keep a file cut short
    resource = pytest.importorskip("resource")
    arguments = *arguments, "cues.json", "cues.json,threshold=0.5", "--json", "--out=new/run"
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))  # 8000 bytes hold order.json alone
    try:
        code, output, errors = command(*arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert code == 1
    assert "make room and repeat the command" in errors
    assert not Path("new").exists()
    assert command(*arguments)[0] == 0
    assert json.loads(output)["complexity"] == rcjax.load("new/run").complexity


def test_output_has_its_symbols_whatever_the_code_page(cues, tmp_path):
    rcjax.order(str(cues), vary="threshold=1,0.5", exact=True, out=tmp_path / "run")
    arguments = [sys.executable, "-m", "rcjax", "report", tmp_path / "run"]
    output = subprocess.check_output(arguments, env={**os.environ, "PYTHONIOENCODING": "cp1252"})
    assert "≤ reduces" in output.decode()


def test_ctrl_c_ends_even_code_that_swallows_it(tmp_path, request):
    # A suite that runs in the background ignores the signal, and the command would inherit that.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    (tmp_path / "deaf.py").write_text(
        "import pathlib, time\n"
        "try:\n    pathlib.Path('begun').touch()\n    time.sleep(60)\n"
        "except KeyboardInterrupt:\n    pass\n"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "rcjax", "check", "deaf.py:make"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
    ) as process:
        while process.poll() is None and not (tmp_path / "begun").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)


def test_an_exact_order_of_a_varied_file(command, cues):
    code, output, _ = command("order", "cues.json", "--vary=threshold=1,0.5", "--exact", "--json")
    answer = json.loads(output)
    assert (code, answer["tasks"]) == (0, ["cues.json,threshold=1", "cues.json,threshold=0.5"])
    assert answer["complexity"] == [[0, 0.5], [0, 0]]
    assert answer["verdicts"][0] == ["reduces", "does-not-reduce"]
    assert answer["classes"] == rcjax.load(answer["out"]).classes == [[0], [1]]

    assert command("exact", *answer["tasks"], "--out=pair")[0] == 0
    assert rcjax.load("pair") == rcjax.exact(*answer["tasks"])


@pytest.mark.long
def test_a_map_of_a_varied_file_and_the_export_of_its_solver(command, cues):
    family = ["cues.json", "--vary=threshold=1,0.5", "--solvers=2", "--preset=quick"]
    code, output, _ = command("distance", *family, "--zero-shot", "--choose=1", "--json")
    answer = json.loads(output)
    assert (code, answer["chosen"], answer["coverage"]) == (0, [0], 1)
    code, output, _ = command("export", answer["out"], "solver.onnx", "--source=0")
    assert (code, output.startswith("Wrote solver.onnx.")) == (0, True)


@pytest.mark.slow
def test_verify_takes_functions_from_a_file(command):
    Path("mine.py").write_text("def rest(seen):\n    return 0\n")
    code, output, _ = command("verify", *UP_DOWN[1:], "--policy=mine.py:rest", "--json")
    answer = json.loads(output)
    assert (code, answer["verdict"]) == (0, "fails")
    assert answer["gap"] == pytest.approx(0.753, abs=0.01)
    assert answer["policies"][0]["policy"] == "mine.py:rest"


def test_check_fails_a_broken_task_with_status_1(command):
    Path("broken.py").write_text(
        "from tests.probes import counter\ndef make(): return counter(reward=float('nan'))"
    )
    status, output, _ = command("check", "broken.py:make", "--json")
    assert status == 1
    assert "finite values" in [each["check"] for each in json.loads(output)["findings"]]
