"""Distance: the gap of typical solvers, as their adapter grows from the identity."""
