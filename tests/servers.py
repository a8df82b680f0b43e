"""Servers that tests start for themselves on loopback, and a proxy that breaks connections."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import peers

LOOPBACK = "127.0.0.1"


class Proxy:
    """Forwards to a port and counts bytes and requests. Past a limit, it cuts each connection."""

    def __init__(self, port):
        self._target = (LOOPBACK, port)
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self.reset()

    def reset(self, *, up=None, down=None):
        self.passed = {"up": 0, "down": 0}
        self.cuts = self.requests = 0
        self._limits = {"up": up, "down": down}

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *failure):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, socket.create_connection(self._target) as server:
            back = threading.Thread(target=self._pump, args=(server, client, "down"), daemon=True)
            back.start()
            self._pump(client, server, "up")
            back.join()

    def _pump(self, source, sink, direction):
        with suppress(OSError):
            while data := source.recv(16384):
                limit = self._limits[direction]
                if limit is not None and self.passed[direction] + len(data) > limit:
                    self.cuts += 1
                    break
                self.passed[direction] += len(data)
                self.requests += data.count(b" HTTP/1.1\r\n")
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *details):
        pass

    def do_GET(self):
        self.server.requests.append(self.path)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (wanted and self.server.has_ranges):
            return super().do_GET()
        whole = Path(self.translate_path(self.path)).read_bytes()
        part = whole[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {wanted[1]}-{wanted[2]}/{len(whole)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)


@contextmanager
def web_server(folder):
    """Serves a folder. It has `requests`, the paths asked for, and a switch, `has_ranges`."""
    with ThreadingHTTPServer((LOOPBACK, 0), partial(_Files, directory=folder)) as server:
        server.requests, server.has_ranges = [], True
        server.handle_error = lambda *details: None  # Clients hang up on purpose.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def s3_server():
    """The port of moto's S3 server."""
    moto = peers.python_peer("moto", "moto[s3]", "flask", "flask-cors") / "moto_server"
    port = peers.free_port()
    with peers.serving([moto, "-H", LOOPBACK, "-p", port], port, env=s3_environment(port)):
        yield port


def s3_request(port, method, path, body=None):
    """Without our code. moto does not check the signature."""
    credential = "AWS4-HMAC-SHA256 Credential=dummy/20260101/us-east-1/s3/aws4_request"
    connection = HTTPConnection(LOOPBACK, port)
    connection.request(method, path, body, {"Authorization": credential})
    response = connection.getresponse()
    assert response.status == 200
    return response.read()


def s3_environment(port):
    """All of a client's environment, so that no real account or endpoint can be reached."""
    return {
        **peers.QUIET,
        "PATH": os.environ["PATH"],
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
        "FSSPEC_S3_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
    }


@contextmanager
def postgres_server(user, password, *, pgvector=False):
    """The port of a new PostgreSQL cluster, which asks for passwords and never runs as root."""
    programs = _postgres_programs()
    account = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
    port = peers.free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        for path in (folder, Path(folder, "password")) if account else ():
            shutil.chown(path, **account)

        if pgvector:  # Debian 12 has none. This is a copy, as the account may not enter .peers/.
            peer = peers.conda_peer("pgvector", "pgvector=0.8.1", "postgresql=18").parent
            programs = shutil.copytree(peer, Path(folder, "programs"), symlinks=True) / "bin"

        def call(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **account)

        setup = "--pwfile=password --auth=scram-sha-256 --locale=C.UTF-8 --no-sync"
        call("initdb", "-U", user, *setup.split())
        options = f"-h {LOOPBACK} -p {port} -c unix_socket_directories= -c fsync=off"
        call("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        try:
            yield port
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


def _postgres_programs():
    def installed():
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        return Path(found).resolve().parent

    with suppress(ValueError):
        return installed()
    peers.debian_peer("initdb", "postgresql")
    return installed()
