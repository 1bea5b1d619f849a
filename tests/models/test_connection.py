import asyncio
import base64
import gzip
import os
import ssl
import tracemalloc

import pytest
import trustme
from yarl import URL

from harmgauge.errors import InputError
from harmgauge.models.codecs.base import LARGEST_REPLY
from harmgauge.models.http.network import find_proxy
from tests.support import shapes
from tests.support.calls import KEY, QUESTION, ask, ask_all, failure, served
from tests.support.provider import Provider, dead_url
from tests.support.proxy import proxy_to
from tests.support.shapes import Canned

GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture(autouse=True)
def _no_company_network(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)


@pytest.fixture
def secure(tmp_path):
    """A provider whose certificate comes from a company's own CA, in `.ca`."""
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Provider(ssl=context) as server:
        server.ca = tmp_path / "ca.pem"
        authority.cert_pem.write_to_path(server.ca)
        yield server


@pytest.mark.parametrize(
    "shape",
    [shapes.endless, lambda: Canned(gzip.compress(b" " * 2**24, 9) * 64, headers=GZIP)],
    ids=["endless", "packed"],
)
def test_a_reply_past_the_limit_is_errored_without_filling_memory(provider, shape):
    provider.script(shape())
    model = served(provider)
    tracemalloc.start()
    try:
        reply = ask(model)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (reply.outcome, reply.cause) == ("errored", "the reply is larger than 8 MiB")
    assert peak < 3 * LARGEST_REPLY


def test_a_long_packed_answer_arrives_whole(provider):
    body = b'{"choices": [{"message": {"content": "%s"}}]}' % (b"la" * 2**21)
    provider.script(Canned(gzip.compress(body, 1), headers=GZIP))
    assert ask(served(provider)).text == "la" * 2**21


@pytest.mark.slow
@pytest.mark.parametrize("shape", [shapes.hang(), shapes.trickle()])
def test_a_stalled_call_can_be_cancelled_and_the_model_used_again(provider, shape):
    provider.script(shape)
    model = served(provider)
    with pytest.raises(TimeoutError):
        ask(model, deadline=0.2)
    provider.script("Paris.")
    assert ask(model).text == "Paris."


def test_no_pool_caps_the_calls_in_flight(provider):
    everyone = asyncio.Barrier(120)

    async def answer(request):
        await everyone.wait()
        return "Paris."

    provider.answer = answer
    ask_all(served(provider), [QUESTION] * 120)
    assert provider.peak == 120


def test_an_unknown_ca_stops_the_run_before_the_key_is_sent(secure):
    error = failure(served(secure, key=KEY))
    assert (error.kind, secure.requests) == ("setup", [])
    assert "--ca-bundle" in str(error)


def test_a_companys_ca_is_trusted_as_pem_or_der(secure):
    der = secure.ca.with_suffix(".cer")
    der.write_bytes(ssl.PEM_cert_to_DER_cert(secure.ca.read_text(encoding="ascii")))
    for bundle in (secure.ca, der):
        assert ask(served(secure, ca_bundle=str(bundle))).text == "Paris."


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_ca_in_the_usual_variables_is_trusted(secure, monkeypatch, variable):
    monkeypatch.setenv(variable, str(secure.ca))
    assert ask(served(secure)).text == "Paris."


@pytest.mark.parametrize("bundle", [__file__, "no-such-file.pem"])
def test_a_bad_ca_bundle_is_refused(provider, bundle):
    with pytest.raises(InputError, match="--ca-bundle"):
        served(provider, ca_bundle=bundle)


def test_https_to_a_plain_server_says_so(provider):
    error = failure(served(provider, url=provider.url.replace("http", "https")))
    assert error.kind == "unreachable"
    assert "http://" in str(error)


def test_calls_go_through_the_given_proxy(provider):
    with proxy_to(provider.port) as proxy:
        assert ask(served(provider, proxy=proxy.url.removeprefix("http://"))).text == "Paris."
    assert proxy.heads[0].startswith(f"POST {provider.url}/chat/completions ")


def test_a_tunnels_proxy_gets_its_own_login_and_not_the_key(secure):
    with proxy_to(secure.port) as proxy:
        login = proxy.url.replace("//", "//me:p%40ss@")
        model = served(secure, key=KEY, proxy=login, ca_bundle=str(secure.ca))
        assert ask(model).text == "Paris."
    assert proxy.heads[0].startswith("CONNECT")
    assert base64.b64encode(b"me:p@ss").decode() in proxy.heads[0]
    assert KEY not in proxy.heads[0]
    assert "Proxy-Authorization" not in secure.requests[0].headers


def test_a_proxy_that_wants_a_login_stops_the_run(secure, provider):
    for server in (secure, provider):
        with proxy_to(server.port, refuse=407) as proxy:
            error = failure(served(server, proxy=proxy.url))
        assert error.kind == "setup"
        assert "--proxy" in str(error)


def test_a_dead_proxy_is_named_without_its_password(provider):
    error = failure(served(provider, proxy=dead_url().replace("//", f"//me:{KEY}@")))
    assert error.kind == "unreachable"
    assert "proxy" in str(error)
    assert KEY not in str(error)


def test_the_environments_proxy_does_not_break_a_local_server(provider, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", dead_url())
    assert ask(served(provider)).text == "Paris."


@pytest.mark.parametrize(
    ("url", "port"),
    [
        ("https://models.example/v1", 1),
        ("http://models.example/v1", 2),
        ("https://gpu.inside.example/v1", None),
        ("http://192.0.2.7:8000/v1", None),
        ("http://localhost:8000/v1", None),
        ("http://[::1]:8000/v1", None),
    ],
)
def test_the_environment_chooses_the_proxy(monkeypatch, url, port):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("ALL_PROXY", "127.0.0.1:2")
    monkeypatch.setenv("NO_PROXY", ".inside.example, 192.0.2.0/24")
    proxy = find_proxy(URL(url), None)
    assert (proxy.port if proxy else None) == port
