import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

import scenekg
from kg.workers.pool import Limits
from scenekg.server import Settings
from tests.servers import RUNAWAY, ask, eventually, serving
from tests.small_stores import STREET, write

DATASETS = "SELECT ?name { ?d a dso:Dataset ; rdfs:label ?name } ORDER BY ?name"


def workers(graph):
    def serves(process):
        try:
            return "kg.workers.worker" in process.cmdline() and str(graph.path) in process.cmdline()
        except psutil.NoSuchProcess:
            return False

    return list(filter(serves, psutil.Process().children(recursive=True)))


@pytest.fixture
def graph(tmp_path):
    store = scenekg.open(tmp_path / "store")
    store.load("table", write(tmp_path / "street.csv", STREET))
    return store


def test_loads_show_without_a_restart_and_old_generations_go(tmp_path):
    graph = scenekg.open(tmp_path / "store")
    with serving(graph) as client:
        for path in ("/", "/search", "/audit", "/query"):
            assert "scenekg load" in client.get(path).text
        assert "scenekg load" in ask(client, DATASETS).text
        graph.load("table", write(tmp_path / "street.csv", STREET))
        assert ask(client, DATASETS).text.split() == ["name", "street"]
        assert "scenekg audit street" in client.get("/audit").text
        graph.load("table", tmp_path / "street.csv", name="twin")
        assert ask(client, DATASETS).text.split() == ["name", "street", "twin"]

        held = graph.store.manifest().index.folder
        graph.remove("twin")
        (worker,) = workers(graph)
        eventually(lambda: not any(held in file.path for file in worker.open_files()))
        graph.load("table", tmp_path / "street.csv", name="third")
        assert not (graph.path / "index" / held).exists()
    assert not workers(graph)


def test_limits_of_time_size_and_queue(graph):
    with serving(graph, limits=Limits(workers=1, queue=0, timeout_s=2.5, result_mb=0.05)) as client:
        large = ask(client, "SELECT * { ?s ?p ?o }")
        assert large.status_code == 422 and "0.05 MB" in large.text
        with ThreadPoolExecutor(2) as threads:
            answers = list(threads.map(lambda _: ask(client, RUNAWAY), range(2)))
        assert sorted(answer.status_code for answer in answers) == [503, 504]
        eventually(lambda: not workers(graph))
        assert ask(client, "ASK {}").text == "true"


def test_the_memory_limit_a_killed_worker_and_a_client_that_leaves(graph):
    with serving(graph, limits=Limits(workers=1, timeout_s=600, memory_mb=150)) as client:
        greedy = ask(client, "SELECT * { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i } ORDER BY ?a")
        assert greedy.status_code == 422 and "memory" in greedy.text
        assert ask(client, "ASK {}").text == "true"
        (worker,) = workers(graph)
        worker.kill()
        assert ask(client, "ASK {}").text == "true"
        with pytest.raises(httpx.TimeoutException):
            ask(client, RUNAWAY, timeout=0.2)
        assert ask(client, "ASK {}").text == "true"


def test_many_clients_each_get_their_own_answer(client):
    with ThreadPoolExecutor(32) as threads:
        answers = threads.map(lambda n: ask(client, f"SELECT ({n} * 2 AS ?x) {{}}").text.split(), range(200))
        assert list(answers) == [["x", str(2 * n)] for n in range(200)]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "rebound.example"}, 400),
        ({"Host": "localhost.example:80"}, 400),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_other_hosts_and_origins_are_refused(client, headers, status):
    answer = client.get("/sparql", params={"query": "ASK {}"}, headers=headers)
    assert answer.status_code == status and "access-control-allow-origin" not in answer.headers


def test_a_token_and_named_hosts_and_origins(town):
    site = "https://app.example"
    with serving(
        town, host="0.0.0.0", token="sésame", allowed_hosts=["kg.example"], allowed_origins=[site]
    ) as client:
        for path in ("/", "/sparql", "/openapi.json", "/static/icon.svg", "/dso/Car"):
            assert client.get(path).status_code == 401
            assert client.get(path, auth=("me", "wrong")).status_code == 401
        assert client.get("/sparql", auth=("anyone", "sésame")).status_code == 200
        headers = {"Authorization": "Bearer sésame".encode(), "Host": "kg.example:80", "Origin": site}
        assert client.get("/sparql", headers=headers).headers["access-control-allow-origin"] == site
        for host, status in [("192.0.2.7:8000", 200), ("rebound.example", 400)]:
            assert client.get("/sparql", headers=headers | {"Host": host}).status_code == status
        preflight = {"Origin": site, "Access-Control-Request-Method": "POST"}
        assert client.options("/sparql", headers=preflight).status_code == 200


def test_mistakes_at_the_start_are_one_message(cli, town, client, monkeypatch):
    monkeypatch.delenv("SCENEKG_TOKEN", raising=False)
    with pytest.raises(scenekg.UserError, match="token"):
        Settings(host="0.0.0.0")
    for options, message in [
        (["--port", client.base_url.port], "--port"),
        (["--model", "absent"], "absent"),
        (["--allow-origin", "*"], "origin"),
        (["--media-root", "absent"], "no folder"),
    ]:
        assert message in cli("serve", "--store", town.path, *options, status=2).err


def test_only_pictures_inside_the_media_folder_are_served(tmp_path):
    media = tmp_path / "media"
    media.mkdir()
    for file in (media / "in.jpg", media / "in.svg", tmp_path / "out.jpg"):
        file.write_bytes(b"content")
    (media / "link.jpg").symlink_to(tmp_path / "out.jpg")
    paths = ["in.jpg", "in.svg", "../out.jpg", tmp_path / "out.jpg", "link.jpg", "absent.jpg"]
    lines = "".join(f"a,{frame},car,{path}\n" for frame, path in enumerate(paths))
    graph = scenekg.open(tmp_path / "store")
    graph.load("table", write(media / "drive.csv", f"sequence,frame,label,image\n{lines}"))
    images = graph.query("SELECT ?image { ?f dso:hasImage ?image ; dso:frameIndex ?n } ORDER BY ?n")["image"]
    moved = media.rename(tmp_path / "moved")
    with serving(graph, media_roots=[f"drive={moved}"]) as client:
        assert [client.get("/image", params={"iri": iri}).status_code for iri in images] == [200] + [404] * 5


def test_the_command_serves_until_ctrl_c_and_leaves_no_worker(graph):
    command = [sys.executable, "-m", "scenekg", "serve", "--port", "0", "--store", graph.path]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor() as aside,
    ):
        try:
            address = next(line for line in server.stderr if "Explorer" in line).split()[-1]
            client = httpx.Client(base_url=address, timeout=60, trust_env=False)
            assert ask(client, "ASK {}").text == "true"
            (worker,) = workers(graph)
            idle_s = worker.cpu_times().user
            aside.submit(ask, client, RUNAWAY)
            eventually(lambda: worker.cpu_times().user > idle_s + 0.1)
            server.send_signal(signal.SIGINT)
            server.wait(30)
        finally:
            server.kill()
        assert "Traceback" not in server.stderr.read() and not worker.is_running()
