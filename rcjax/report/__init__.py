"""Plots and pages. They read results, and only `results.result` reaches them.

Each kind of result has a module here, with `plot(result)` and `write(result, place)`.
"""
