"""Relative complexity: the game, the candidates, the audit and the estimate."""
