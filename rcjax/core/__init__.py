"""Tasks, networks, episodes, learners and the game, as pure JAX. No files, threads or engine."""
