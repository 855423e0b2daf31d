"""The built-in ways to solve the game. Each uses the game's public methods alone."""

from rcjax.core.game import Rule, keeps_nothing
from rcjax.core.rules import adaptive, alternating, extragradient

RULES = {
    "alternating": Rule(keeps_nothing, alternating.step),
    "extragradient": Rule(keeps_nothing, extragradient.step),
    "adaptive": Rule(keeps_nothing, adaptive.step),
}
