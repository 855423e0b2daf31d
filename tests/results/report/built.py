"""Results with every field filled, built by hand so that nothing is trained."""

import dataclasses
from pathlib import Path

import numpy as np

import rcjax

STORED = Path(__file__).parents[1]
LEARNER = {"name": "ppo", "learning_rate": 0.001, "gae_lambda": 0.95}
BUDGET = {
    "preset": "standard",
    "variant": "warm-start",
    "why": "weak calls a simulator",
    "expert_steps": [1_200_000, 0],
    "episodes": 1024,
    "iterations": 50,
    "restarts": 3,
    "expert_learner": [LEARNER, LEARNER],
    "game_learner": LEARNER,
    "audit_learner": LEARNER,
}
NOTE = "The expert of weak was still improving; raise --expert-steps."


def experts(first="weak", second="strong"):
    return (
        {"task": first, "return": -240.5, "steps": 1200000, "still_improving": True, "given": None},
        {"task": second, "return": -150.0, "steps": 0, "still_improving": False, "given": "a.onnx"},
    )


def curves(cells=8, task="weak"):
    random, rise = np.random.default_rng(0), 1 - np.exp(-np.arange(20) / 5)

    def curve(start, end):
        return (start + (end - start) * (rise + 0.04 * random.normal(size=20))).tolist()

    steps = [60_000 * (each + 1) for each in range(20)]
    game = [
        {
            "seed": cell // 4,
            "alpha": (0.1, 1.0, 10.0, None)[cell % 4],
            "iterations": [*range(0, 60, 3)],
            "task1_return": [None, *curve(-1200, -900)[1:]],
            "task2_return": curve(-1100, -160),
            "policy_loss": curve(0.4, 0.02),
            "adapter_loss": curve(0.8, 0.1),
        }
        for cell in range(cells)
    ]
    return {
        "experts": [{"task": task, "steps": steps, "returns": curve(-1200, -240)}],
        "game": game,
    }


def episode(role, task, steps=200, width=4):
    times = np.arange(steps)[:, None] / (25 if role == "expert" else 15)
    observations = np.cos(times * (1 + np.arange(width))) * np.exp(-times / 4 * (role == "expert"))
    return {
        "role": role,
        "task": task,
        "observations": observations,
        "actions": (observations[:, :1] > 0).astype(int),
        "rewards": -(observations[:, 0] ** 2),
    }


def comparison(**changes):
    old = rcjax.load(STORED / "format-1")
    returns = {"policy_return": -151.25, "game_return": -1111.5, "audited_return": -987.75}
    roles = (("adapted", 1), ("expert", 1), ("hardest", 2), ("expert", 2))
    fields = {
        "task1": "weak",
        "task2": "strong",
        "complexity": 0.75,
        "interval": (0.74, 0.76),
        "basis": "search",
        "reason": "A policy that solves task 2 fails task 1 with every adapter.",
        "hardest": "gated",
        "ceiling": 0.9,
        "bounds": (0.73, 0.91),
        "exhaustive": True,
        "budget": BUDGET,
        "experts": experts(),
        "thresholds": (-250.0, -155.0),
        "floors": (-1250.0, -1300.0),
        "threshold_sources": ("expert", "given"),
        "floor_sources": ("random", "given"),
        "returns": {"hardest": -152.0, "adapted": -1000.0, "constant": -1150.0},
        "notes": (NOTE,),
        "_cells": [{**row, **returns} for row in old._cells],
        "_curves": curves(),
        "_episodes": [episode(*each) for each in roles],
    }
    return dataclasses.replace(old, **fields | changes)


def order():
    old = rcjax.load(STORED / "format-1-order")
    pairs = [[old._pair(i, j) for j in (0, 1)] for i in (0, 1)]
    returns = {"hardest": 0.998, "adapted": 0.25, "constant": None}
    pairs[0][1] |= {"complexity": 0.75, "interval": (0.74, 0.76), "bounds": (0.73, 0.91)}
    pairs[0][1] |= {"basis": "search", "exhaustive": True, "returns": returns}
    pairs[1][0] |= {"verdict": "undecided", "reason": "It is too close; raise --episodes."}
    return type(old).of(
        pairs,
        tasks=["weak", "strong"],
        thresholds=[-250, -155],
        floors=[-1250, 0],
        threshold_sources=["expert", "given"],
        floor_sources=["random", "default"],
        tolerance=0.01,
        method="audited",
        budget=BUDGET,
        experts=experts(),
        notes=[NOTE],
    )


def transfer():
    old = rcjax.load(STORED / "format-1-transfer")
    known = {"budget": BUDGET, "experts": [experts()[0]], "notes": [NOTE]}
    return dataclasses.replace(old, target="weak", **known)
