"""Any MJCF model, behind three engines: MuJoCo's C engine, MJX and Warp. Importing this is slow."""
