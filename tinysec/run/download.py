"""Fetch one file of a package from where pip would.

pip itself may be absent, and it runs a source package's build script just to download it.
"""

import hashlib
import logging
import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import cast
from urllib.request import getproxies, proxy_bypass

import httpx2
from unearth import Link
from unearth.auth import MultiDomainBasicAuth
from unearth.collector import collect_links_from_location
from unearth.fetchers import Fetcher, PyPIClient

from tinysec.run import pip_config
from tinysec.support.errors import TinysecError

_DEFAULT_INDEX = "https://pypi.org/simple"
_SILENT_SECONDS = 60
_MOST_BYTES = 256 << 20
_FAILURES = (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError)


def download(project: str, filename: str, sha256: str) -> bytes:
    """The first copy that has the right hash. No one place can fail it while another has it."""
    settings = pip_config.settings()
    indexes = [settings.get("index-url", _DEFAULT_INDEX)]
    indexes += settings.get("extra-index-url", "").split()
    if pip_config.is_on(settings.get("no-index", "")):
        indexes = []
    places = [(_link(place), True) for place in settings.get("find-links", "").split()]
    places += [(_link(f"{index.rstrip('/')}/{project}/"), False) for index in indexes]
    places.sort(key=lambda place: not place[0].is_file)
    with _client(settings, indexes) as client, _troubles() as log:
        for place, is_folder in places:
            try:
                for link in collect_links_from_location(cast(Fetcher, client), place, is_folder):
                    if link.filename == filename:
                        content = _read(client, link)
                        if hashlib.sha256(content).hexdigest() == sha256:
                            return content
                        log.warning("%s does not have the SHA-256 %s", link.redacted, sha256)
            except _FAILURES as error:
                log.warning("%s: %s", place.redacted, error)
        searched = ", ".join(place.redacted for place, _ in places) or "nowhere, as no-index is set"
        raise TinysecError(f"pip's configuration says to look for {filename} in {searched}")


def _link(place: str) -> Link:
    return Link(place if "://" in place or place.startswith("file:") else _local(place).as_uri())


def _local(path: str) -> Path:
    return Path(path).expanduser().absolute()


def _client(settings: Mapping[str, str], indexes: list[str]) -> PyPIClient:
    try:
        hosts = settings.get("trusted-host", "").split()
        proxy = _with_scheme(settings.get("proxy"))
        unverified = _with_identity(httpx2.create_ssl_context(verify=False), settings)
        # unearth's own transport for trusted hosts would go round any proxy.
        mounts = {
            f"{scheme}://{host}": httpx2.HTTPTransport(
                verify=unverified, proxy=proxy or _system_proxy(scheme, host)
            )
            for scheme, host in product(("http", "https"), hosts)
        }
        return PyPIClient(
            trusted_hosts=hosts,
            verify=_with_identity(_authorities(settings), settings),
            proxy=proxy,
            mounts=mounts,
            timeout=float(settings.get("timeout", _SILENT_SECONDS)),
            follow_redirects=True,
            auth=MultiDomainBasicAuth(prompting=False, index_urls=indexes),
        )
    except (*_FAILURES, ImportError) as error:  # a SOCKS proxy needs a further package
        raise TinysecError(
            f"pip's cert, client-cert, proxy or timeout is unusable: {error}"
        ) from error


def _authorities(settings: Mapping[str, str]) -> ssl.SSLContext:
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    if not (bundle := settings.get("cert", bundle)):
        return httpx2.create_ssl_context()
    context, path = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), _local(bundle)
    context.load_verify_locations(*((None, path) if path.is_dir() else (path, None)))
    return context


def _with_identity(context: ssl.SSLContext, settings: Mapping[str, str]) -> ssl.SSLContext:
    if "client-cert" in settings:
        context.load_cert_chain(_local(settings["client-cert"]))
    return context


def _system_proxy(scheme: str, host: str) -> str | None:
    proxies = {} if proxy_bypass(host) else getproxies()
    return _with_scheme(proxies.get(scheme, proxies.get("all")))


def _with_scheme(proxy: str | None) -> str | None:
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _read(client: PyPIClient, link: Link) -> bytes:
    content = bytearray()
    with client.get_stream(link.normalized, headers={"Accept-Encoding": "identity"}) as response:
        if not response.is_success:
            raise ValueError(f"{link.filename} gave the status {response.status_code}")
        for part in response.iter_raw():
            content += part
            if len(content) > _MOST_BYTES:
                raise ValueError(f"{link.filename} is larger than {_MOST_BYTES >> 20} MiB")
    return bytes(content)


@contextmanager
def _troubles() -> Iterator[logging.Logger]:
    """unearth logs why it skips a place. That is worth telling only if every place fails."""
    log, heard = logging.getLogger("unearth"), BufferingHandler(capacity=1000)
    heard.setLevel(logging.WARNING)
    log.addHandler(heard)
    try:
        yield log
    except TinysecError as error:
        causes = "".join(f"; {record.getMessage()}" for record in heard.buffer)
        raise TinysecError(f"{error}{causes}") from error
    finally:
        log.removeHandler(heard)
