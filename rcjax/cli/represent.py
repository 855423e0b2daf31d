"""`rcjax represent`."""

from typing import Annotated

from typer import Argument, Option

import rcjax
from rcjax.cli import options

SOURCE_HELP = "A task's name, or a log: .npz, .hdf5, .csv, .parquet or a Minari dataset's folder."
Columns = Annotated[
    str | None,
    Option(metavar="NAME,…", help="For CSV and Parquet: names, or patterns such as joint_*."),
]


def represent(
    source: Annotated[str, Argument(metavar="TASK_OR_DATA", help=SOURCE_HELP)],
    *,
    depths: options.Depths = None,
    widths: options.Widths = None,
    seeds: Annotated[int, Option(metavar="N", help="Networks for each target and size.")] = 5,
    seed: options.Seed = 0,
    preset: options.Preset = "standard",
    value: options.Value = None,
    agent_steps: options.AgentSteps = None,
    transitions: Annotated[
        int | None, Option(metavar="N", help="For a task: how many to collect.")
    ] = None,
    discount: Annotated[
        float | None, Option(metavar="X", help="For a log: that of its returns; 0.99 by default.")
    ] = None,
    episode_columns: Columns = None,
    step_columns: Columns = None,
    observation_columns: Columns = None,
    action_columns: Columns = None,
    next_columns: Columns = None,
    reward_columns: Columns = None,
    terminal_columns: Columns = None,
    out: options.Out = None,
    memory: options.Memory = None,
    checkpoint_every: options.CheckpointEvery = None,
    as_json: options.Json = False,
) -> None:
    """Measure how well small networks fit a task's model, reward, value and policy."""
    from rcjax.results import folder

    place = out or folder.DefaultPath("represent", source)
    columns = {
        "episode": episode_columns,
        "step": step_columns,
        "observation": observation_columns,
        "action": action_columns,
        "next": next_columns,
        "reward": reward_columns,
        "terminal": terminal_columns,
    }

    def run() -> object:
        return rcjax.represent(
            source,
            **options.parse_sizes(depths, widths),
            seeds=seeds,
            seed=seed,
            preset=preset,
            value=value,
            agent_steps=agent_steps,
            transitions=transitions,
            discount=discount,
            columns={role: names for role, names in columns.items() if names is not None},
            out=place,
            memory=memory,
            checkpoint_every=checkpoint_every,
        )

    options.run_and_answer(run, place, as_json)
