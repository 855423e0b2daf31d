"""MJX, imported quietly: it reports its optional backends on standard output, which is ours."""

import contextlib
import io

with contextlib.redirect_stdout(io.StringIO()):
    from mujoco import mjx

__all__ = ["mjx"]
