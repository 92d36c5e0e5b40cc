"""Who can reach the server, and what it serves."""

from unittest.mock import MagicMock

import httpx
import pytest

PATHS = ("/", "/api/study", "/api/results.csv", "/api/audit_trail.csv", "/api/summary", "/missing")


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def http(server):
    with httpx.Client(base_url=f"http://127.0.0.1:{server.access.port}", trust_env=False) as http:
        yield http


def test_server_listens_on_loopback_and_each_launch_has_its_own_token(server, http, start_server):
    assert server._listener.getsockname()[0] == "127.0.0.1"
    other_token = start_server().access.token
    for options in ({}, {"params": {"token": other_token}}, {"headers": {"Authorization": f"Bearer {other_token}"}}):
        assert {http.get(path, **options).status_code for path in PATHS} == {401}


def test_token_becomes_a_cookie_and_leaves_the_url(server, http):
    response = http.get(server.access.url, follow_redirects=True)
    assert (response.status_code, response.url.query) == (200, b"")
    assert all(text in response.history[0].headers["Set-Cookie"].lower() for text in ("httponly", "samesite=strict"))
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert server.access.token not in response.text


def test_host_and_origin_are_checked_even_with_the_token(server, http):
    http.get(server.access.url)
    own_origin = f"http://127.0.0.1:{server.access.port}"
    for headers in (
        {"Host": f"example.test:{server.access.port}"},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
    ):
        assert http.get("/api/study", headers=headers).status_code == 403
    for headers, expected_status in (({}, 403), ({"Origin": own_origin + "0"}, 403), ({"Origin": own_origin}, 200)):
        assert http.post("/api/show_scan_images", json={}, headers=headers).status_code == expected_status


def test_no_path_names_a_file(client):
    for path in (
        "/run.json",
        "/.octaseg/study.sqlite",
        "/api/scans/..%2F..%2Fa.png/image",
        "/api/scans/a.png/image",
        "/docs",
    ):
        assert client.http.get(path).status_code == 404


def test_tab_of_another_study_and_another_grader_are_refused(start_server, connect):
    client = connect(start_server(grader="A"))
    assert client.http.get("/api/study", headers={"X-Study": "another"}).status_code == 503
    client.decide(0, "accepted", grader="B", expected_status=403)


def test_no_telemetry_reaches_a_configured_provider(start_server, connect, monkeypatch):
    providers = [MagicMock(), MagicMock()]
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", providers[0])
    monkeypatch.setattr("opentelemetry.metrics._internal._METER_PROVIDER", providers[1])
    connect(start_server()).decide(0, "accepted")
    assert [provider.mock_calls for provider in providers] == [[], []]
