"""Modules that are imported late."""

import sys
import threading
from importlib import import_module

from processes import until

from shoal.runtime.lazy import imported


def test_a_module_that_another_thread_is_importing_is_waited_for(tmp_path, monkeypatch):
    (tmp_path / "unhurried.py").write_text("import time\ntime.sleep(0.2)\nis_whole = True")
    monkeypatch.syspath_prepend(tmp_path)
    assert imported("unhurried") is None
    threading.Thread(target=import_module, args=["unhurried"]).start()
    until(lambda: "unhurried" in sys.modules)
    assert imported("unhurried").is_whole
    del sys.modules["unhurried"]
