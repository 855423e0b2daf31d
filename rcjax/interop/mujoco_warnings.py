"""Keeps MuJoCo from printing and logging its warnings, unless the user has set a handler."""

import mujoco

from rcjax.interop.overrides import Override

# The handler is one setting for the whole process, so all threads must share this one override.
# A divergence is reported as a failed cell instead.
quiet = Override(
    mujoco.get_mju_user_warning,
    mujoco.set_mju_user_warning,
    lambda own: own or (lambda message: None),
)
