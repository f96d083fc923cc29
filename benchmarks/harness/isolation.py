"""A network namespace with only loopback.

Ray, Spark and Dask open ports and reach for other hosts by default, so none starts anywhere else.
"""

import os
import shutil
import socket
import sys


def isolate() -> None:
    """Start this command again inside a namespace, unless it is in one."""
    if _isolated():
        return
    if not (shutil.which("unshare") and shutil.which("ip")):
        sys.exit("error: these rows run in a network namespace, which needs Linux's unshare and ip")
    # Checked there, because an interface that every namespace has would start the command without end.
    script = '[ "$(ip -o link | wc -l)" = 1 ] && ip link set lo up && exec "$@"; echo "$0" >&2; exit 1'
    failure = "error: cannot make a network namespace that has only loopback"
    options = ["--net", *(["--map-root-user"] if os.getuid() else [])]
    os.execvp(
        "unshare", ["unshare", *options, "sh", "-c", script, failure, sys.executable, *sys.orig_argv[1:]]
    )


def demand_isolation() -> None:
    if not _isolated():
        raise ChildProcessError("Ray, Spark and Dask start only in a network namespace with just loopback")


def _isolated() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]
