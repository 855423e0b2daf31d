"""Users' logged trajectories, in the formats that they come in."""
