"""Pinned sources come from where pip is told to look. Every place here is local."""

import hashlib
import io
import os
import ssl
import subprocess
import sys
import tarfile
import threading
from base64 import b64encode
from contextlib import ExitStack
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tinysec.run import download, pinned, pip_config
from tinysec.support.errors import TinysecError

FILENAME = "kernels-1.0.tar.gz"


@pytest.fixture(autouse=True)
def unconfigured(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith("PIP_") or name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(download, "_DEFAULT_INDEX", (tmp_path / "default").as_uri())
    monkeypatch.setattr(pinned, "cache_dir", lambda _name: tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sources(tmp_path):
    """A source package in the index ./simple, with a build script that must not run."""
    folder = tmp_path / "simple" / "kernels"
    folder.mkdir(parents=True)
    (folder / "index.html").write_text(f'<a href="{FILENAME}">{FILENAME}</a>')
    with tarfile.open(folder / FILENAME, "w:gz") as tar:
        for name, content in {"fft.c": b"int fft;", "setup.py": b"raise SystemExit(1)"}.items():
            member = tarfile.TarInfo(f"kernels-1.0/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    digest = hashlib.sha256((folder / FILENAME).read_bytes()).hexdigest()
    return pinned.Pinned("Kernels", "kernels", FILENAME, digest, "kernels-1.0/", "Remedy.")


@pytest.fixture
def configure(monkeypatch):
    def set_variables(**settings):
        for option, value in settings.items():
            monkeypatch.setenv(f"PIP_{option.upper()}", str(value))

    return set_variables


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder. As a proxy, it serves that folder too."""

    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.path = urlsplit(self.path).path
        super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def start(context=None):
            handler = partial(Handler, directory=tmp_path)
            server = stack.enter_context(HTTPServer(("127.0.0.1", 0), handler))
            server.requests, server.host = [], f"127.0.0.1:{server.server_port}"
            if context:
                server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return server

        yield start


def assert_downloads(sources):
    assert (sources.tree() / "fft.c").read_text() == "int fft;"


@pytest.mark.parametrize(
    "settings",
    [
        {"index_url": "simple"},
        {"extra_index_url": "absent simple/"},
        {"find_links": "absent simple/kernels", "no_index": "yes"},
        {"find_links": "simple/kernels/index.html"},
    ],
    ids=str,
)
def test_local_places_without_pip(sources, configure, settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    monkeypatch.setattr(sys, "executable", os.devnull)
    configure(**settings)
    assert_downloads(sources)


def test_no_index_asks_no_index(sources, configure, serve):
    server = serve()
    url = f"http://{server.host}/simple"
    configure(index_url=url, extra_index_url=url, no_index="true")
    with pytest.raises(TinysecError, match=rf"{FILENAME}.*no-index.*Remedy"):
        sources.tree()
    assert server.requests == []


def test_a_file_with_another_hash_is_passed_over(sources, configure):
    Path("other").mkdir()
    Path("other", FILENAME).write_text("other")
    configure(find_links="other")
    with pytest.raises(TinysecError, match="SHA-256"):
        sources.tree()
    assert not sources.path.exists()
    configure(index_url="simple")
    assert_downloads(sources)


def test_a_password_is_sent_and_never_shown(sources, configure, serve):
    server = serve()
    configure(index_url=f"http://me:secret@{server.host}/absent")
    with pytest.raises(TinysecError, match="404") as refusal:
        sources.tree()
    assert "secret" not in str(refusal.value)
    configure(index_url=f"http://me:secret@{server.host}/simple")
    assert_downloads(sources)
    assert {sent for _, sent in server.requests} == {f"Basic {b64encode(b'me:secret').decode()}"}


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("variable", ["PIP_PROXY", "http_proxy"])
def test_a_proxy(sources, configure, serve, monkeypatch, variable, trusted):
    index, proxy = serve(), serve()
    monkeypatch.setenv(variable, proxy.host)
    configure(index_url=f"http://{index.host}/simple", trusted_host=index.host * trusted)
    configure(find_links="simple")  # a folder is read without the proxy
    assert_downloads(sources)
    assert (len(index.requests), len(proxy.requests)) == (0, 2)


@pytest.mark.parametrize("option", ["cert", "trusted_host"])
def test_a_private_certificate(sources, configure, serve, require, option):
    require("openssl")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=index"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    server = serve(context)
    configure(index_url=f"https://{server.host}/simple")
    with pytest.raises(TinysecError, match=r"(?i)certificate"):
        sources.tree()
    configure(**{option: "cert.pem" if option == "cert" else server.host})
    assert_downloads(sources)


@pytest.mark.parametrize("setting", [{"cert": "absent.pem"}, {"timeout": "soon"}], ids=str)
def test_an_unusable_setting_is_named(sources, configure, setting):
    configure(**setting)
    with pytest.raises(TinysecError, match=f"{next(iter(setting))}.*unusable"):
        sources.tree()


@pytest.mark.skipif(sys.platform != "linux", reason="the folders are Linux's")
@pytest.mark.parametrize("named", [False, True])
def test_settings_take_precedence_as_in_pip(named, configure, tmp_path, monkeypatch):
    pytest.importorskip("pip")
    files = {
        "system/pip/pip.conf": "[global]\ncert = system\nproxy = system\n[download]\nindex-url = a",
        ".pip/pip.conf": "[global]\ncert = legacy\nclient_cert = legacy\nindex-url = b",
        "user/pip/pip.conf": "[global]\ncert = user\nfind-links =\n  one\n  two\ntimeout = 1",
        "named.conf": "[global]\nproxy = named\nfind-links = three\n[list]\ncert = other",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    for name, folder in {
        "HOME": "",
        "XDG_CONFIG_HOME": "user",
        "XDG_CONFIG_DIRS": "system",
    }.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    configure(config_file="named.conf" if named else "absent.conf", default_timeout=7, proxy="")
    script = (
        "from pip._internal.commands import create_command\n"
        "o = create_command('download').parse_args([])[0]\n"
        "print(o.cert, o.client_cert, o.proxy, o.index_url, int(o.timeout), *o.find_links)"
    )
    ours = pip_config.settings()
    options = ("cert", "client-cert", "proxy", "index-url", "timeout", "find-links")
    theirs = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert " ".join(str(ours.get(option)) for option in options).split() == theirs.split()


def test_a_malformed_configuration_is_named(sources, configure):
    Path("pip.conf").write_text("index-url = no section")
    configure(config_file="pip.conf")
    with pytest.raises(TinysecError, match=r"pip\.conf is malformed"):
        sources.tree()
