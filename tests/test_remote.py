"""Packages at URLs. tests/interop/test_s3.py has an object store."""

import random
import stat

import fsspec
import pyrage
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from servers import Proxy, web_server
from support import fact, read_tree, run, run_json, write_jsonl

import hotmem_pack
from hotmem_pack import RefusedError, UsageError


@pytest.fixture
def source(tmp_path):
    noise = random.Random(1).randbytes
    records = [fact(f"f{n}", noise(500).hex()) for n in range(1000)]
    return write_jsonl(tmp_path / "facts.jsonl", records)


@pytest.fixture
def small(tmp_path):
    return write_jsonl(tmp_path / "small.jsonl", [fact("a")])


@pytest.fixture
def memory():
    system = fsspec.filesystem("memory")
    yield system
    system.store.clear()


@pytest.fixture
def web(source, tmp_path):
    """A web server that has `p.hmpack`, and the proxy in front of it that `url` names."""
    hotmem_pack.pack(source, tmp_path / "www/p.hmpack")
    with web_server(tmp_path / "www") as server, Proxy(server.server_port) as server.proxy:
        server.url = f"http://127.0.0.1:{server.proxy.port}"
        yield server


@pytest.mark.parametrize(("scheme", "name"), [("memory", "a b.hmpack"), ("file", "[v1] *.hmpack")])
def test_a_url_holds_the_bytes_that_a_file_would(source, small, memory, tmp_path, scheme, name):
    url = f"{scheme}://{tmp_path}/store/{name}"
    hotmem_pack.pack(small, url)
    packed = hotmem_pack.pack(source, url)
    hotmem_pack.pack(source, tmp_path / "local.hmpack")
    system, path = fsspec.core.url_to_fs(url)
    assert system.find(f"{tmp_path}/store") == [path]
    assert system.cat_file(path) == (tmp_path / "local.hmpack").read_bytes()
    assert hotmem_pack.inspect(url).digest == hotmem_pack.verify(url).digest == packed.digest
    assert hotmem_pack.clone(url, tmp_path / "mount").digest == packed.digest
    assert hotmem_pack.pack([source, small], f"{url}.delta", since=url).records == 1


def test_a_file_url_is_written_for_its_owner_only(small, tmp_path):
    hotmem_pack.pack(small, f"file://{tmp_path}/p.hmpack")
    assert stat.S_IMODE((tmp_path / "p.hmpack").stat().st_mode) == 0o600


def test_only_a_package_is_replaced_without_force(small, memory):
    memory.pipe_file("/store/notes.txt", b"my notes")
    for url, message in [("memory://store/notes.txt", "--force"), ("memory://store", "folder")]:
        with pytest.raises(UsageError, match=message):
            hotmem_pack.pack(small, url)
    assert memory.cat_file("/store/notes.txt") == b"my notes"
    hotmem_pack.pack(small, "memory://store/notes.txt", force=True)
    assert hotmem_pack.verify("memory://store/notes.txt").records == 1


def test_credentials_that_may_only_write_need_force(small, memory, monkeypatch):
    usual = MemoryFileSystem.info

    def info(system, path, **options):
        if path == "/store/p.hmpack":
            raise PermissionError("Forbidden")
        return usual(system, path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(MemoryFileSystem, "info", info)
        with pytest.raises(UsageError, match=r"denied.*--force"):
            hotmem_pack.pack(small, "memory://store/p.hmpack")
        hotmem_pack.pack(small, "memory://store/p.hmpack", force=True)
    assert hotmem_pack.verify("memory://store/p.hmpack").records == 1


def test_a_failed_upload_leaves_the_old_object_and_nothing_else(source, small, memory):
    class FullStore(MemoryFileSystem):
        def _open(self, path, mode="rb", **options):
            if mode == "wb":
                memory.pipe_file(path, b"the first bytes")
                raise OSError("the quota is used up")
            return super()._open(path, mode, **options)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("full://"))

    fsspec.register_implementation("full", FullStore, clobber=True)
    hotmem_pack.pack(small, "memory://store/p.hmpack")
    before = memory.cat("/store", recursive=True, on_error="omit")
    with pytest.raises(UsageError, match="quota"):
        hotmem_pack.pack(source, "full://store/p.hmpack")
    with pytest.raises(UsageError, match="no record"):
        hotmem_pack.pack(write_jsonl(small, [{}]), "memory://store/p.hmpack")
    assert memory.cat("/store", recursive=True, on_error="omit") == before


def test_inspect_fetches_only_the_manifest(web, source):
    report = run_json("inspect", f"{web.url}/p.hmpack")
    assert (report["records"], report["digest"]) == (1000, hotmem_pack.inspect(source).digest)
    assert web.proxy.passed["down"] < 4000 < report["size"] // 100


def test_a_server_without_ranges_serves_too(web, tmp_path):
    web.has_ranges = False
    url = f"{web.url}/p.hmpack"
    assert hotmem_pack.inspect(url).digest == hotmem_pack.clone(url, tmp_path / "mount").digest


def test_an_encrypted_package_is_fetched_in_one_piece(web, source, tmp_path):
    key = pyrage.x25519.Identity.generate()
    (tmp_path / "key").write_text(str(key))
    hotmem_pack.pack(source, tmp_path / "www/e.hmpack", encrypt_to=[str(key.to_public())])
    assert hotmem_pack.inspect(f"{web.url}/e.hmpack", identity=[tmp_path / "key"]).records == 1000
    assert len(web.requests) <= 3


@pytest.mark.parametrize("limit", [0, 100_000])
def test_a_cut_download_changes_nothing(web, small, tmp_path, limit):
    hotmem_pack.clone(small, tmp_path / "mount")
    before = read_tree(tmp_path)
    web.proxy.reset(down=limit)
    error = run("hydrate", f"{web.url}/p.hmpack", "--mount", tmp_path / "mount", expect=2).stderr
    assert web.proxy.cuts and b"cannot read" in error and b"does not exist" not in error
    assert error.count(b"\n") == 1
    assert read_tree(tmp_path) == before


def test_a_url_in_a_record_is_never_opened(web, tmp_path):
    file = {"memory_type": "file", "byte_length": 1, "source_checksum": "0" * 64}
    source = write_jsonl(tmp_path / "a.jsonl", [fact("a", source_uri=f"{web.url}/bait", **file)])
    hotmem_pack.pack(source, tmp_path / "www/a.hmpack")
    hotmem_pack.clone(f"{web.url}/a.hmpack", tmp_path / "mount")
    assert web.requests == ["/a.hmpack"]


def test_what_cannot_be_used_is_named(web, small, memory):
    for url in (f"{web.url}/absent.hmpack", "memory://absent.hmpack"):
        with pytest.raises(UsageError, match="does not exist"):
            hotmem_pack.verify(url)
    with pytest.raises(UsageError, match="Protocol not known"):
        hotmem_pack.verify("no-such-scheme://p.hmpack")
    with pytest.raises(UsageError, match="wildcard"):
        hotmem_pack.pack(small, "memory://*.hmpack")
    with pytest.raises(UsageError, match="can only be read"):
        hotmem_pack.pack(small, f"{web.url}/p.hmpack")
    for content in (b"", b"<html>Sign in</html>"):
        memory.pipe_file("/page", content)
        with pytest.raises(RefusedError, match="as a package does"):
            hotmem_pack.inspect("memory://page")


@pytest.mark.parametrize("limit", [None, 0, 100_000])
def test_secrets_in_a_url_are_never_shown(web, limit):
    web.proxy.reset(down=limit)
    name = "absent" if limit is None else "p.hmpack"
    url = f"{web.url.replace('//', '//me:Xylo%21@')}/{name}?signature=Quux%2F"
    result = run("verify", url, "--json", expect=2)
    assert f"{web.url}/{name}".encode() in result.stderr
    assert not [word for word in (b"Xylo", b"Quux") if word in result.stdout + result.stderr]
