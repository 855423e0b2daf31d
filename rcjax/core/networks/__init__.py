"""Function spaces, policies, and the composition g∘π∘h.

Every batch in `core` has its features first and its examples last, `[size, batch]`.
Layers are narrow and batches long, so this is the layout in which a CPU vectorises.
"""
