import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

import pytest

from kg.enrich import nominatim
from kg.enrich.nominatim import NominatimServer
from scenedata.errors import UserError
from tests.small_maps import address_part, by_frame, drives, map_classes, town

# A synthetic reply, in Nominatim's format "json".
ANSWER = {
    "licence": "Data © OpenStreetMap contributors, ODbL 1.0. http://osm.org/copyright",
    "osm_type": "way",
    "osm_id": 7,
    "lat": "49.05",
    "lon": "8.45",
    "display_name": "Server Road, Smallville",
    "class": "highway",
    "type": "tertiary",
    "address": {"road": "Server Road", "village": "Smallville", "country_code": "de"},
}
THREE_POINTS = [(0, 0), (0.5, 0.5), (100, 0), (5000, 0)]


class Mock(HTTPServer):
    """A loopback server that gives the replies in ``script``, then ``ANSWER``."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.requests = [], []
        self.url = f"http://127.0.0.1:{self.server_port}/geo"
        self.arguments = ("enrich", "drive", "--nominatim", self.url, "--user-agent", "fleet-test/1")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((urlsplit(self.path), self.headers["User-Agent"], time.monotonic()))
        status, body = self.server.script.pop(0) if self.server.script else (200, json.dumps(ANSWER))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr(nominatim, "RETRY_WAIT_S", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_points_are_snapped_spaced_and_asked_once(cli, tmp_path, mock):
    graph = drives(tmp_path, a=THREE_POINTS)
    cli(*mock.arguments, "--delay", "0.2")
    url, agent, _ = mock.requests[0]
    assert (len(mock.requests), url.path, agent) == (3, "/geo/reverse", "fleet-test/1")
    assert {"lat": ["49.05"], "lon": ["8.45"], "zoom": ["17"]}.items() <= parse_qs(url.query).items()
    assert all(later[2] - earlier[2] > 0.1 for earlier, later in pairwise(mock.requests))
    assert address_part(graph, "city") == {f"a{n}": ["Smallville"] for n in range(4)}
    assert map_classes(graph)["a0"] == ["tertiary road"]
    assert by_frame(graph, "?f dso:hasMapRadius ?v .") == {}
    assert ANSWER["licence"] in list(graph.query("SELECT ?c { ?s dso:credit ?c }")["c"])
    assert graph.validate().empty
    before = graph.store.manifest()
    cli(*mock.arguments)
    assert (len(mock.requests), graph.store.manifest()) == (3, before)


def test_a_failure_stops_the_run_is_not_cached_and_the_run_resumes(cli, tmp_path, mock):
    graph = drives(tmp_path, a=THREE_POINTS)
    before = graph.store.manifest()
    failures = [
        ([(200, json.dumps(ANSWER)), (429, "")], "refused the request (HTTP 429)"),
        ([(403, "<html>blocked</html>")], "refused the request (HTTP 403)"),
        ([(200, "<html>blocked</html>")], "did not answer as Nominatim does"),
        ([(200, '{"status": "ok"}')], "did not answer as Nominatim does"),
        ([(200, '{"error": {"code": 400, "message": "Bad zoom"}}')], "Bad zoom"),
        ([(404, "")], "rejected"),
        ([(503, "")] * 3, "failed 3 times"),
    ]
    for script, cause in failures:
        mock.script, mock.requests = list(script), []
        message = cli(*mock.arguments, status=2).err
        assert cause in message and "Traceback" not in message
        assert len(mock.requests) == len(script)
    assert graph.store.manifest() == before
    mock.script, mock.requests = [(503, "")], []
    cli(*mock.arguments)
    assert (len(mock.requests), len(address_part(graph))) == (3, 4)


@pytest.mark.parametrize("server_first", [True, False])
def test_an_extract_names_the_street_and_the_server_fills_the_gaps(cli, tmp_path, mock, server_first):
    graph = drives(tmp_path, a=THREE_POINTS)
    commands = [mock.arguments, ("enrich", "drive", "--osm", town().save(tmp_path / "town.osm"))]
    for command in commands if server_first else reversed(commands):
        cli(*command)
    streets, classes = address_part(graph), map_classes(graph)
    assert (streets["a0"], streets["a3"]) == (["Main, 100% = Straße"], ["Server Road"])
    assert address_part(graph, "city")["a0"] == ["Smallville"]
    assert "tertiary road" not in classes["a0"] and classes["a3"] == ["tertiary road"]


def test_a_server_that_knows_no_frame_gets_a_warning(cli, tmp_path, mock):
    graph = drives(tmp_path, a=THREE_POINTS)
    mock.script = [(200, '{"error": "Unable to geocode"}')] * 3
    assert "may be swapped" in cli(*mock.arguments).err
    assert address_part(graph) == {}


def test_recorded_replies(cli, tmp_path, mock, real_data):
    names = ["paris-2018", "paris-2021", "tokyo", "washington-2021", "unable-to-geocode"]
    mock.script = [(200, (real_data / f"osm/nominatim/{name}.json").read_text("utf-8")) for name in names]
    graph = drives(tmp_path, a=[(100 * n, 0) for n in range(5)])
    assert "1 outside the map" in cli(*mock.arguments).err
    paris = ["Rue Quincampoix"]
    assert address_part(graph) == {"a0": paris, "a1": paris, "a3": ["H Street Northwest"]}
    assert address_part(graph, "countryCode") == {"a0": ["FR"], "a1": ["FR"], "a2": ["JP"], "a3": ["US"]}
    assert map_classes(graph) == {"a2": ["tertiary road"]}
    cli(*mock.arguments)
    assert len(mock.requests) == 5


def test_the_public_server_gets_one_request_a_second_at_most():
    # NominatimServer.of only checks text; nothing is sent.
    for url in ("https://nominatim.openstreetmap.org", "http://NOMINATIM.osm.org.:80/reverse"):
        assert NominatimServer.of(url, "fleet/1").delay_s == 1
        with pytest.raises(UserError, match="one request a second"):
            NominatimServer.of(url, "fleet/1", 0.5)
    assert NominatimServer.of("http://localhost:8080/reverse", "fleet/1") == NominatimServer(
        "http://localhost:8080", "fleet/1", 0, False
    )


def test_a_server_and_an_application_must_be_named(cli, tmp_path, mock):
    drives(tmp_path, a=THREE_POINTS)
    assert "no default server" in cli("enrich", "drive", "--user-agent", "fleet/1", status=2).err
    assert "--user-agent" in cli(*mock.arguments[:-2], status=2).err
    assert "not a library" in cli(*mock.arguments[:-1], "geopy/2.5", status=2).err
    assert (
        "http://HOST" in cli("enrich", "drive", "--nominatim", "nonsense", "--user-agent", "a", status=2).err
    )
    assert mock.requests == []
