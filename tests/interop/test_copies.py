import threading
from concurrent.futures import ThreadPoolExecutor

import mujoco

from rcjax.interop.gymnasium.copies import Copies
from rcjax.interop.mujoco_warnings import quiet
from tests.gym_probes import Echo


def test_mujocos_handler_is_restored_when_a_copy_is_made_during_another_threads_physics():
    making, released = threading.Event(), threading.Event()

    def make():
        if threading.current_thread() is not threading.main_thread():
            making.set()
            released.wait()
        return Echo()

    copies = Copies(make)
    mujoco.set_mju_user_warning(None)  # some libraries set one as they are imported
    with ThreadPoolExecutor(1) as threads:
        with quiet:
            made = threads.submit(copies.fresh)
            making.wait()
        meanwhile = mujoco.get_mju_user_warning()
        released.set()
        made.result()
    assert meanwhile is not None
    assert mujoco.get_mju_user_warning() is None
