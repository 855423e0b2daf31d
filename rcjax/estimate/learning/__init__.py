"""Acting in a task and learning from it: rollouts, scoring, policy gradient, PPO and SAC."""
