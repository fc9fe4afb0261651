"""Model files, from a server on loopback."""

import bz2
import hashlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution

import pytest

from sessvar_cli.errors import UserError
from sessvar_cli.workspace import downloads

WEIGHTS = bytes(range(256)) * 100
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()
ON_THE_HUB = "/maker/net/resolve/main/net.onnx"
FETCH_FROM_THE_HUB = f"""
from sessvar_cli.errors import UserError
from sessvar_cli.workspace.downloads import HubFile

def fetch(name="net.onnx", sha256="{SHA256}"):
    try:
        return HubFile(name, sha256, "maker/net").path()
    except UserError as error:
        print(error)

path = fetch()
assert fetch() == path
path.write_bytes(b"damaged")
print(len(fetch().read_bytes()))
fetch("gone.onnx")
fetch("other.onnx")
"""


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files`, with the headers of the Hub."""

    def do_HEAD(self):
        content = self.server.files.get(self.path)
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Length", str(len(content or b"")))
        self.send_header("ETag", f'"{hashlib.sha256(content or b"").hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        self.server.fetched.append(self.path)
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("SESSVAR_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "models").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files = {"/net.dat.bz2": bz2.compress(WEIGHTS), ON_THE_HUB: WEIGHTS}
        server.fetched = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def model(server):
    return downloads.Bzip2File("net.dat", SHA256, f"{server.url}/net.dat.bz2")


def test_a_model_is_downloaded_once_and_again_when_damaged(model, server):
    assert model.path().read_bytes() == WEIGHTS
    model.path().write_bytes(b"damaged")
    assert len(server.fetched) == 1
    assert model.path().read_bytes() == WEIGHTS


def test_racing_jobs_all_get_the_whole_file(model):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: model.path().read_bytes(), range(4))) == {WEIGHTS}
    assert list(model.path().parent.iterdir()) == [model.path()]


def test_the_users_folder_comes_first_and_is_checked(model, server, tmp_path):
    (own := tmp_path / "models/net.dat").write_bytes(WEIGHTS)
    assert model.path() == own
    own.write_bytes(b"another")
    with pytest.raises(UserError, match="SHA-256 differs"):
        model.path()
    assert own.read_bytes() == b"another"
    assert not server.fetched


@pytest.mark.parametrize(
    "files",
    [{}, *({"/net.dat.bz2": sent} for sent in (b"<html>", bz2.compress(b"other"), bz2.compress(WEIGHTS)[:-20]))],
    ids=["missing", "login-page", "another-model", "cut"],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_fetch(model, server, files, tmp_path):
    server.files = files
    with pytest.raises(UserError) as caught:
        model.path()
    assert all(words in str(caught.value) for words in (model.url, "save it as net.dat", "set SESSVAR_MODELS"))
    assert not list((tmp_path / "cache/sessvar").iterdir())


def test_with_no_connection_the_message_says_what_to_fetch(model, server):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match="bunzip2, save it as net"):
        model.path()


def test_the_landmark_model_arrives_with_its_pinned_hash(server):
    package = distribution("face_recognition_models").locate_file("face_recognition_models/models")
    content = (package / downloads.LANDMARKS.name).read_bytes()
    server.files["/landmarks.bz2"] = bz2.compress(content, 1)
    assert replace(downloads.LANDMARKS, url=f"{server.url}/landmarks.bz2").path().read_bytes() == content


def test_the_hub(server, tmp_path):
    """In a process of its own, since the Hub's library reads its settings once."""
    pytest.importorskip("huggingface_hub")
    server.files[ON_THE_HUB.replace("net.onnx", "other.onnx")] = b"another model"
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    settings |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    done = subprocess.run([sys.executable, "-c", FETCH_FROM_THE_HUB], env=settings, capture_output=True, text=True)
    assert done.stdout.startswith(f"{len(WEIGHTS)}\n"), done.stderr
    assert server.fetched.count(ON_THE_HUB) == 2
    assert "Fetch https://huggingface.co/maker/net/resolve/main/gone.onnx, save it as gone.onnx" in done.stdout
    assert f"does not have the SHA-256 {SHA256}" in done.stdout
