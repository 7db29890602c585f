import hashlib
import io
import socket
import tarfile
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from PIL import Image

from medeval_utils import UserError
from medeval_utils.errors import OfflineError
from medeval_utils.loaders import archives, downloads, locate, osteosarcoma, public_sets
from medeval_utils.papers import PAPERS
from medeval_utils.runs.data_choice import resolve

CONTENT = bytes(range(256)) * 2000


def packed():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        member, link = (
            tarfile.TarInfo("top/../../00000001_000.png"),
            tarfile.TarInfo("top/00000002_000.png"),
        )
        member.size, link.type, link.linkname = 3, tarfile.SYMTYPE, "elsewhere"
        tar.addfile(member, io.BytesIO(b"abc"))
        tar.addfile(link)
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        files, cuts, starts = {"/host/t.csv": CONTENT, "/host/a.tar.gz": packed()}, 0, []
        answers = []  # statuses with their Retry-After, or None for the file
        pauses = []

        def do_GET(self):
            if self.answers and (answer := self.answers.pop(0)):
                self.send_response(answer[0])
                self.send_header("Retry-After", answer[1])
                return self.end_headers()
            if self.path not in self.files:
                return self.send_error(404)
            self.starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            body, Handler.cuts = self.files[self.path][start:], Handler.cuts - 1
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:20_000] if Handler.cuts >= 0 else body)

    archive, listed = Handler.files["/host/a.tar.gz"], {"../../00000001_000.png": b"abc"}
    source = {
        "tables": [
            {
                "name": "t.csv",
                "url": "https://host/t.csv",
                "sha256": hashlib.sha256(CONTENT).hexdigest(),
            }
        ],
        "archives": [
            {
                "url": "https://host/a.tar.gz",
                "members": ".*png",
                "content_sha256": archives.content_digest(listed),
            }
        ],
        "full": [
            {
                "name": "images_001.tar.gz",
                "url": "https://host/a.tar.gz",
                "size": 99,
                "md5": hashlib.md5(archive).hexdigest(),
            }
        ],
    }
    monkeypatch.setattr(public_sets, "SOURCES", {"cbis-ddsm": source, "nih": source})
    monkeypatch.setattr(downloads, "time", SimpleNamespace(sleep=Handler.pauses.append))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("MEDEVAL_MIRROR", f"http://127.0.0.1:{listening.server_port}")
        monkeypatch.delenv("MEDEVAL_OFFLINE")
        yield Handler
        listening.shutdown()


def test_a_cut_download_leaves_no_folder_and_then_resumes(server, tmp_path):
    server.cuts = 2
    server.answers += [None, None] + [(502, "")] * downloads.ATTEMPTS
    with pytest.raises(UserError, match="broke"):
        public_sets.get("cbis-ddsm", tmp_path)
    assert not (tmp_path / "cbis-ddsm").exists()
    folder = public_sets.get("cbis-ddsm", tmp_path)
    assert (folder / "t.csv").read_bytes() == CONTENT and server.starts[2] > server.starts[1] > 0
    assert list(tmp_path.rglob("*.png")) == [folder / "crops" / "00000001_000.png"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("t.csv", None, "404"), ("t.csv", b"x", "checksum"), ("a.tar.gz", b"x", "corrupt")],
)
def test_missing_and_corrupt_files(server, tmp_path, name, content, message):
    del server.files[f"/host/{name}"]
    server.files |= {f"/host/{name}": content} if content else {}
    with pytest.raises(UserError, match=message):
        public_sets.get("cbis-ddsm", tmp_path)
    assert not (tmp_path / "cbis-ddsm").exists()


def test_the_full_set_checks_free_space_first(server, tmp_path):
    public_sets.SOURCES["nih"]["full"][0]["size"] = 10**16
    with pytest.raises(UserError, match="free"):
        public_sets.get("nih", tmp_path, full=True)
    public_sets.SOURCES["nih"]["full"][0]["size"] = 99
    assert (
        public_sets.get("nih", tmp_path, full=True) / "images_001" / "00000001_000.png"
    ).read_bytes() == b"abc"


def test_a_download_goes_on_while_it_makes_progress(server, tmp_path):
    server.cuts = 20
    assert downloads.download("https://host/t.csv", tmp_path / "t.csv").read_bytes() == CONTENT
    assert len(server.starts) == 21 and not server.pauses


def test_a_busy_host_is_given_time(server, tmp_path):
    server.answers += [
        (500, "soon"),
        (503, ""),
        (502, ""),
        (429, "30"),
        (503, formatdate(time.time() + 600, usegmt=True)),
    ]
    assert downloads.download("https://host/t.csv", tmp_path / "t.csv").read_bytes() == CONTENT
    assert server.pauses == [1, 2, 4, 30, pytest.approx(600, abs=60)]


@pytest.mark.parametrize(
    ("answer", "message"), [((403, ""), "403"), ((429, "7200"), "120 minutes")]
)
def test_what_waiting_cannot_mend_fails_at_once(server, tmp_path, answer, message):
    server.answers.append(answer)
    with pytest.raises(UserError, match=message):
        downloads.download("https://host/t.csv", tmp_path / "t.csv")
    assert not server.pauses


def test_no_network_fails_at_once(server, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MEDEVAL_MIRROR", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(OfflineError):
            downloads.download("https://host/t.csv", tmp_path / "t.csv")
    assert not server.pauses


@pytest.fixture
def set_proxy(monkeypatch):
    def set_port(port):
        monkeypatch.delenv("MEDEVAL_MIRROR", raising=False)
        monkeypatch.delenv("MEDEVAL_OFFLINE")
        monkeypatch.delenv("MEDEVAL_DATASET")
        monkeypatch.setenv("no_proxy", "localhost")
        monkeypatch.setenv("https_proxy", f"http://user:secret@127.0.0.1:{port}")

    return set_port


def test_proxy_refusal_is_reported_and_gives_no_phantoms(set_proxy, tmp_path):
    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(407)

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        set_proxy(proxy.server_port)
        with pytest.raises(UserError, match="407 Proxy Authentication Required") as raised:
            resolve(PAPERS["osteosarcoma"], "auto", str(tmp_path))
        proxy.shutdown()
    assert "secret" not in str(raised.value)


def test_unreachable_proxy_counts_as_offline(set_proxy, tmp_path):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        set_proxy(closed_port.getsockname()[1])
        assert resolve(PAPERS["breast"], "auto", str(tmp_path)).kind == "phantom"


def test_a_damaged_table_in_the_cache_is_fetched_again(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MEDEVAL_CACHE", str(tmp_path))
    locate.find_table("nih", ["t.csv"]).write_bytes(CONTENT[:100])
    assert locate.find_table("nih", ["t.csv"]).read_bytes() == CONTENT
    locate.find_table("nih", ["t.csv"])
    assert len(server.starts) == 2


def test_labels_are_found_and_fetched_without_a_writable_cache(server, tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # not even root can make a folder in a file
    monkeypatch.setenv("MEDEVAL_CACHE", str(tmp_path / "home" / "cache"))
    assert locate.find_table("nih", ["t.csv"], tmp_path).read_bytes() == CONTENT
    (tmp_path / "t.csv").touch()
    assert locate.find_table("nih", ["t.csv"], tmp_path) == tmp_path / "t.csv"


@pytest.fixture
def tile_host(server, monkeypatch, tmp_path):
    """A full set of eight tiles to download, and a sample on disk."""
    paths = [f"Osteosarcoma-UT/Set-1/set1/Case-3-A1-{number}-1" for number in range(8)]
    listing = "\n".join(f"0 {path}.jpg" for path in paths).encode()
    Image.new("RGB", (16, 16)).save(tiff := io.BytesIO(), "TIFF")
    server.files |= {f"/host/{path}.tiff": tiff.getvalue() for path in paths}
    server.files["/host/sums"] = listing
    digest = hashlib.sha256(listing).hexdigest()
    public_sets.SOURCES["osteosarcoma"] = {
        "tables": [{"name": "Osteosarcoma-UT.sums", "url": "https://host/sums", "sha256": digest}],
        "full": {"base_url": "https://host/", "size": 99},
    }
    monkeypatch.setattr(osteosarcoma, "ALL_IMAGES", 8)
    monkeypatch.setattr(osteosarcoma, "count_cases", lambda directory: 8)
    monkeypatch.delenv("MEDEVAL_DATASET")
    (tmp_path / "osteosarcoma").mkdir()
    return lambda dataset="auto": resolve(PAPERS["osteosarcoma"], dataset, str(tmp_path))


def test_auto_takes_the_full_tiles_and_then_needs_no_network(tile_host, monkeypatch):
    assert tile_host("sample").kind == "sample" and tile_host().kind == "full"
    monkeypatch.setenv("MEDEVAL_OFFLINE", "1")
    assert tile_host().kind == "full" and not tile_host().notice


@pytest.mark.parametrize("reason", ["503", "404", "Case-3-A1-5-1.tiff", "ProtocolError", "OFFLINE"])
def test_on_any_failure_auto_takes_the_sample_at_once(server, tile_host, monkeypatch, reason):
    tile = "/host/Osteosarcoma-UT/Set-1/set1/Case-3-A1-5-1.tiff"
    if reason == "503":
        server.answers += [None, (503, "600")]
    elif reason == "404":
        del server.files[tile]
    elif reason == "ProtocolError":
        server.files[tile] = CONTENT
        server.cuts = 99
    elif reason == "OFFLINE":
        monkeypatch.setenv("MEDEVAL_OFFLINE", "1")
    else:
        server.files[tile] = b"<html>Please log in</html>"
    found = tile_host()
    assert found.kind == "sample" and reason in found.notice and not server.pauses
    if reason != "503":
        with pytest.raises(UserError):
            tile_host("full")
