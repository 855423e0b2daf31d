"""Any MJCF model, behind two engines: MJX and MuJoCo's C engine. Importing this is slow."""
