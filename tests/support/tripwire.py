"""Stops a process at the moment that it reports a stage, so that a test can kill something right then.

Every worker of the tests' cluster imports this when it starts, and so must a driver. Processes meet in a
folder: the first to reach the stage in the file `armed` takes that file, and waits until it is released.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from shoal.runtime.events import Progress

FOLDER = "SHOAL_TEST_TRIPWIRE"


def arm(stage, done, *, on_driver, ignored=()):
    """`ignored` are processes that do not set it off."""
    (draft := _folder() / "draft").write_text(json.dumps([stage, done, on_driver, ignored]))
    draft.rename(_folder() / "armed")


def tripped(stage):
    """The process that is waiting in a stage, and its node; or None."""
    with suppress(FileNotFoundError):
        return json.loads(_flag(stage).read_text())


def release(stage):
    _flag(stage).unlink()


def disarm():
    for path in (_folder() / "armed", *_folder().glob("tripped *")):
        path.unlink(missing_ok=True)


def _folder():
    return Path(os.environ[FOLDER])


def _flag(stage):
    return _folder() / f"tripped {stage}"


def _stop_if_armed(progress):
    import ray

    with suppress(FileNotFoundError):
        stage, done, on_driver, ignored = json.loads((_folder() / "armed").read_text())
        is_driver = ray._private.worker.global_worker.mode != ray.WORKER_MODE
        is_meant = is_driver == on_driver and os.getpid() not in ignored
        if is_meant and progress.stage.startswith(stage) and progress.done >= done:
            (_folder() / "armed").rename(taken := _folder() / f"taken by {os.getpid()}")
            taken.write_text(json.dumps([os.getpid(), ray.get_runtime_context().get_node_id()]))
            taken.rename(_flag(stage))
            while _flag(stage).exists():
                time.sleep(0.01)


def _new_progress(cls, *fields, make=Progress.__new__, **named):
    progress = make(cls, *fields, **named)
    if FOLDER in os.environ and (_folder() / "armed").exists():
        _stop_if_armed(progress)
    return progress


Progress.__new__ = _new_progress
