"""The way to a server through a company's network: its proxy, and whom TLS trusts."""

import ipaddress
import os
import ssl
import urllib.request
from pathlib import Path

from yarl import URL

from harmgauge.errors import InputError
from harmgauge.models.http.address import parse_url
from harmgauge.tables.table import MAX_TEXT_BYTES

_PEM = "Give a PEM file of your CA's certificates."


def find_proxy(url: URL, explicit: str | None) -> URL | None:
    """`--proxy`, or else the environment's proxy unless the host is exempt or is this machine."""
    if explicit:
        return _parse_proxy(explicit, "--proxy")
    host = url.host or ""
    if _is_loopback(host):
        return None
    proxies = urllib.request.getproxies()
    written = proxies.get(url.scheme) or proxies.get("all")
    if not written or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    if any(_in_network(host, entry.strip()) for entry in proxies.get("no", "").split(",")):
        return None
    return _parse_proxy(written, f"{url.scheme if url.scheme in proxies else 'all'}_proxy".upper())


def tls_context(ca_bundle: str | None) -> ssl.SSLContext:
    """Trust the system's authorities, and a company's own beside them."""
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    paths = ssl.get_default_verify_paths()
    if not context.cert_store_stats()["x509_ca"] and paths.capath is None:
        import certifi  # python.org's build for macOS comes with no authorities

        context.load_verify_locations(certifi.where())
    named = {name: os.environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")}
    sources = {"--ca-bundle": ca_bundle, **named}
    source = next((name for name, path in sources.items() if path), None)
    if source is not None:
        _trust(context, Path(sources[source] or "").expanduser(), source)
    return context


def _trust(context: ssl.SSLContext, path: Path, source: str) -> None:
    try:
        if path.is_dir():
            context.load_verify_locations(capath=path)
        elif path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"{source} names {path}, which is over the limit of {MAX_TEXT_BYTES:,} bytes.", _PEM
            )
        elif (data := path.read_bytes()).startswith(b"\x30\x82"):  # DER, as Windows exports it
            context.load_verify_locations(cadata=data)
        else:
            context.load_verify_locations(cafile=path)
    except OSError as error:
        cause = "holds no certificate" if isinstance(error, ssl.SSLError) else "cannot be read"
        raise InputError(f"{source} names {path}, which {cause}.", _PEM) from error


def _parse_proxy(written: str, source: str) -> URL:
    if written.lower().startswith("socks"):
        raise InputError(f"{source} is a SOCKS proxy.", "Give an HTTP proxy with --proxy.")
    return parse_url(written if "://" in written else f"http://{written}", source)


def _is_loopback(host: str) -> bool:
    if host == "localhost" or host.endswith(".localhost"):
        return True
    return any(_in_network(host, network) for network in ("127.0.0.0/8", "::1", "0.0.0.0"))


def _in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
