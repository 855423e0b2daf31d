"""Cuts the quick preset to a few iterations, for tests of plumbing and not of answers."""

from rcjax.estimate.learning.presets import PRESETS

SMALL = {
    **dict.fromkeys(("audited_iterations", "audited_sac_iterations"), 4),
    **dict.fromkeys(("paper_iterations", "paper_sac_iterations"), 4),
    **dict.fromkeys(("imitation_iterations", "refinement_iterations", "constants"), 4),
    **dict.fromkeys(("expert_runs", "game_checkpoints", "restarts"), 2),
    **dict.fromkeys(("expert_calibration", "seeds", "refinements", "expert_sac_updates"), 1),
    "expert_iterations": 8,
    "alphas": (1.0,),
    "search_runs": 0,
}


def shrink():
    for costly in (False, True):
        PRESETS["quick", costly] = PRESETS["quick", costly].replace(**SMALL)
