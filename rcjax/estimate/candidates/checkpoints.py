"""The candidate that a run of the game or of a search gives: its hardest admissible checkpoint."""

import dataclasses
import itertools

import numpy as np

from rcjax.core.networks.wrapped import Wrapped
from rcjax.estimate.candidates.admissibility import Candidate, with_own_gaps
from rcjax.estimate.learning import evaluation
from rcjax.estimate.prepare import Prepared

# How many of a run's checkpoints get the full test before the run counts as inadmissible.
TRIES = 3


def from_runs(problem: Prepared, origin: str, runs: list[list[Wrapped]]) -> list[Candidate]:
    """One for each run. Where no checkpoint is admissible, it is the best on task 2."""
    every = [checkpoint for run in runs for checkpoint in run]
    rough = problem.rough_scores([checkpoint.policy for checkpoint in every])
    passing, gaps = np.flatnonzero(rough >= problem.passing_score), np.full(len(every), np.nan)
    gaps[passing] = problem.rough_gaps([every[index] for index in passing])
    edges = itertools.pairwise(np.cumsum([0, *map(len, runs)]))
    queues = [_queue(rough[a:b], gaps[a:b]) for a, b in edges]

    found = [Candidate(origin) for _ in runs]
    for attempt in range(TRIES):
        due = [
            (run, queue[attempt])
            for run, queue in enumerate(queues)
            if attempt < len(queue) and not found[run].admissible
        ]
        results = with_own_gaps(problem, origin, [runs[run][index] for run, index in due])
        for (run, index), candidate in zip(due, results, strict=True):
            found[run] = dataclasses.replace(candidate, checkpoint=index)
    return found


def _queue(scores: np.ndarray, gaps: np.ndarray) -> list[int]:
    """The checkpoints to test in full: hardest first, and last the one most likely to pass.

    Only those that passed on few episodes have a gap.
    """
    # Late checkpoints win ties: the adversary has had longest to work on them.
    lateness = 1e-9 * np.arange(len(scores))
    safest = evaluation.ranking(scores + lateness)[:1]
    return list(dict.fromkeys(evaluation.ranking(gaps + lateness)[: TRIES - 1] + safest))
