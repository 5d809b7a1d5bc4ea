"""A real `coembed serve` on loopback, and a client for it."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from http.client import HTTPConnection

import psutil
from prometheus_client.parser import text_string_to_metric_families

SERVING = re.compile(r"Process (\d+) serves model (\w+) on http://127\.0\.0\.1:(\d+)")


def until(condition, what):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Waited in vain for {what}."
        time.sleep(0.05)
    return result


def version_of(content):
    return sha256(content).hexdigest()[:12]


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def version(self):
        return self.headers["coembed-model"]


class Server:
    def __init__(self, folder, content, processes, token):
        self.path, self.temporary, self._log = folder / "m.coembed", folder / "tmp", folder / "log"
        self.n_processes, self.token = processes, token
        self.path.write_bytes(content)
        self.temporary.mkdir()
        command = [sys.executable, "-m", "coembed", "serve", self.path, "--port", "0"]
        environment = os.environ | {"COEMBED_TOKEN": token, "TMPDIR": str(self.temporary)}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--processes", str(processes)], env=environment, stdout=log, stderr=log
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def port(self):
        return int(SERVING.search(self.log)[3])

    def workers(self):
        """Return the version that each living worker last announced."""
        assert self.process.poll() is None, self.log
        living = {child.pid for child in psutil.Process(self.process.pid).children()}
        announced = SERVING.findall(self.log)
        return {int(pid): version for pid, version, _ in announced if int(pid) in living}

    def wait_for(self, content):
        wanted = [version_of(content)] * self.n_processes
        until(lambda: list(self.workers().values()) == wanted, f"{wanted}: {self.log}")

    def use(self, content):
        """Replace the model file as `save` does, and wait until every worker answers from it."""
        (draft := self.path.with_suffix(".new")).write_bytes(content)
        draft.replace(self.path)
        self.wait_for(content)

    def listens(self):
        with suppress(ConnectionError), closing(self.connect()):
            return True
        return False

    def connect(self):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.connect()
        return connection

    def ask(self, route, body=None, *, over=None, method=None, headers=None):
        if over is None:
            with closing(self.connect()) as connection:
                return self.ask(route, body, over=connection, method=method, headers=headers)
        if headers is None:
            headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        over.request(method or ("GET" if body is None else "POST"), route, content, headers)
        reply = over.getresponse()
        return Reply(reply.status, dict(reply.getheaders()), reply.read())

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


@contextmanager
def running(folder, content, processes=1, token=""):
    server = Server(folder, content, processes, token)
    try:
        server.wait_for(content)
        until(server.listens, "the port")
        yield server
    finally:
        server.process.terminate()
        server.process.wait(60)
