"""Plots and pages. They read results, and only `results.result` reaches them."""
