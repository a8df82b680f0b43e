"""The real Claude Code, Codex and Gemini CLI, run against a stand-in for their model.

A run has an empty environment and a scratch HOME. Its proxy variables lead to the stand-in, which
must see nothing but the model's requests. Where the system allows it, the run also has a network
of its own with only loopback, so a program that ignores those variables reaches nothing either.
"""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from peers import QUIET, npm_peer

# By format: the peer's name, its package, its program, and the name of its home.
AGENTS = {
    "claude-memory": ("claude-code", "@anthropic-ai/claude-code@2.1.358", "claude", ".claude"),
    "codex": ("codex", "@openai/codex@0.177.4", "codex", ".codex"),
    "gemini": ("gemini-cli", "@google/gemini-cli@0.72.0", "gemini", ".gemini"),
}
_MODEL_PATHS = ("/v1/messages", "/v1/responses", "/v1beta/models/")
_QUESTION = "What do you remember?"
_OWN_NETWORK = ["unshare", "--map-root-user", "--net"]
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}


def home_of(agent, user):
    """The agent's home, for a user whose scratch HOME is `user`."""
    return Path(user) / AGENTS[agent][3]


def first_prompt(agent, user, folder, *options):
    """Start the agent in `folder`, and give all the text that it first sends to its model."""
    peer, package, program, _ = AGENTS[agent]
    home_of(agent, user).mkdir(parents=True, exist_ok=True)
    start, network = (_OWN_NETWORK, "own") if has_own_network() else ([], "shared")
    location = npm_peer(peer, package) / program
    command = [*start, sys.executable, __file__, network, agent, location, user, *options]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    requests = json.loads(result.stdout)
    assert [target for target, _ in requests if not _is_for_model(target)] == []
    bodies = [json.loads(body) for _, body in requests if body]
    assert bodies, result.stderr
    # Codex may first ask the model to tidy its memory, which is not the user's prompt.
    prompts = ["\n".join(_strings(body)) for body in bodies]
    return next(prompt for prompt in prompts if _QUESTION in prompt)


def _is_for_model(target):
    """A request that came by way of the proxy variables names a host, so it starts otherwise."""
    return target.startswith(_MODEL_PATHS)


@cache
def has_own_network():
    probe = [*_OWN_NETWORK, "true"]
    return (
        bool(shutil.which(probe[0])) and not subprocess.run(probe, capture_output=True).returncode
    )


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


@contextmanager
def stand_in():
    """The URL of a server that refuses every request, and the list of their targets and bodies."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def refuse(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append((self.path, body.decode()))
            self.send_error(400)

        do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = refuse

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def _claude(url, user):
    off = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    return ["-p"], dict.fromkeys(off, "1") | {"ANTHROPIC_API_KEY": "x", "ANTHROPIC_BASE_URL": url}


def _codex(url, user):
    provider = f'name="s",base_url="{url}/v1",wire_api="responses"'
    settings = (
        f"model_providers.s={{{provider},request_max_retries=0,stream_max_retries=0}}",
        'model_provider="s"',
        "check_for_update_on_startup=false",
        "analytics.enabled=false",
        "features.plugins=false",
    )
    return ["exec", "--skip-git-repo-check", *(f"--config={one}" for one in settings)], {}


def _gemini(url, user):
    path = home_of("gemini", user) / "settings.json"
    path.write_text(
        json.dumps((json.loads(path.read_text()) if path.exists() else {}) | _GEMINI_SETTINGS)
    )
    variables = {"GEMINI_API_KEY": "x", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    return ["-m", "gemini-2.5-pro", "-p"], variables | {"GOOGLE_GEMINI_BASE_URL": url}


def _bring_loopback_up():
    """It starts down in a new network. The numbers are SIOCSIFFLAGS and IFF_UP."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 1))


def _run(network, agent, program, user, *options):
    if network == "own":
        _bring_loopback_up()
    with stand_in() as (url, requests):
        prepare = {"claude-memory": _claude, "codex": _codex, "gemini": _gemini}[agent]
        arguments, variables = prepare(url, user)
        proxies = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), url)
        proxies["no_proxy"] = "127.0.0.1"
        variables |= QUIET | proxies | {name.upper(): value for name, value in proxies.items()}
        folders = [os.path.dirname(shutil.which("node")), os.defpath]
        variables |= {"HOME": user, "PATH": os.pathsep.join(folders)}
        command = [program, *arguments, _QUESTION, *options]
        subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=180
        )
    json.dump(requests, sys.stdout)


if __name__ == "__main__":
    _run(*sys.argv[1:])
