"""A real S3 server on loopback, and the programs that `make test` installs."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import pytest

os.environ["PATH"] += os.pathsep + str(Path(__file__).resolve().parents[2] / ".tools" / "bin")

#: Set on import, so that workers that start before the server have them, and no test uses a real account.
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "shoal-test", "AWS_SECRET_ACCESS_KEY": "only-for-loopback"}
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    CREDENTIALS,
    AWS_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)

_START_SECONDS = 90


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def _client(endpoint):
    from pyarrow.fs import S3FileSystem

    key, secret = CREDENTIALS.values()
    return S3FileSystem(
        access_key=key,
        secret_key=secret,
        endpoint_override=endpoint,
        region="us-east-1",
        allow_bucket_creation=True,
    )


def _wait_until_writable(server, endpoint, log):
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection(("127.0.0.1", int(endpoint.rpartition(":")[2]))).close()
            store = _client(endpoint)
            store.create_dir("shoal")
            with store.open_output_stream("shoal/ready") as file:
                file.write(b"ready")
            return
        except OSError:
            time.sleep(0.1)
    pytest.fail(f"SeaweedFS did not start:\n{log.read_text()[-3000:]}")


@pytest.fixture(scope="session")
def s3_endpoint(isolated, tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not installed; `make test` installs it with micromamba")
    folder = tmp_path_factory.mktemp("s3")
    keys = dict(zip(("accessKey", "secretKey"), CREDENTIALS.values(), strict=True))
    user = {"name": "shoal", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *("weed", "server", "-ip=127.0.0.1", "-dir=.", "-s3", "-s3.config=users.json", "-s3.port.iceberg=0"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    log = folder / "log"
    with log.open("wb") as sink, subprocess.Popen(command, cwd=folder, stdout=sink, stderr=sink) as server:
        try:
            _wait_until_writable(server, endpoint, log)
            yield endpoint
        finally:
            server.kill()


@pytest.fixture
def s3_client(s3_endpoint):
    """PyArrow's own view of the server, which takes paths without s3://."""
    return _client(s3_endpoint)


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The s3:// URL of an empty folder, with no slash at the end."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    return f"s3://shoal/{uuid4().hex}"


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def raw_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body, size = b"", None
        while size != 0:
            size = int(line := self.rfile.readline(), 16)
            body += line + self.rfile.read(size + 2)
        return body

    def forward(self):
        body = self.raw_body()
        if status := self.server.refusal(self):
            self.server.refused += 1
            headers, body = [("Content-Length", "0")], b""
        else:
            with closing(HTTPConnection(self.server.behind)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                answer = connection.getresponse()
                status, headers, body = answer.status, answer.getheaders(), answer.read()
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.forward
        raise AttributeError(name)


@contextmanager
def proxy_to(endpoint):
    """A server on loopback that passes each request on, unless its `refusal(request)` gives a status."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder) as server:
        server.behind, server.url = endpoint.removeprefix("http://"), f"http://127.0.0.1:{server.server_port}"
        server.refusal, server.refused = lambda request: None, 0
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
