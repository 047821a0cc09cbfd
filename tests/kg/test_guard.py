"""No query crashes the command line, and Ctrl-C stops one."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.servers import RUNAWAY, eventually
from tests.small_stores import files, write

SCENEKG = [sys.executable, "-m", "scenekg"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("FILTER (" + "1+" * 100_000 + "1)", "operators"),
        ("FILTER (" + "1-" * 100_000 + "1)", "operators"),
        ("FILTER (" + "?a || " * 100_000 + "?a)", "operators"),
        ("{} UNION " * 100_000 + "{}", "operators"),
        ("?a " + "a|" * 100_000 + "a ?b", "operators"),
        ("<<" * 100_000, "operators"),
        ("?a " + "dso:hasPart/" * 50_000 + "a ?b", "path steps"),
    ],
    ids=lambda value: value[:16],
)
def test_a_long_chain_is_refused_in_a_query_and_in_a_rule(cli, graph, tmp_path, pattern, message):
    path = write(tmp_path / "chain.rq", f"CONSTRUCT {{}} WHERE {{ {pattern} }}")
    assert message in cli("query", path, status=2).err
    assert message in cli("rule", "add", path, status=2).err


def test_what_would_overflow_the_usual_stack_is_answered(graph, tmp_path):
    path = write(tmp_path / "deep.rq", "ASK { FILTER (" + "!" * 30_000 + "true) }")
    done = subprocess.run([*SCENEKG, "query", path, "--store", graph.path], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["answer", "true"])
    rule = "CONSTRUCT { ?f a <urn:Deep> } { ?f dso:includesType dso:Bus FILTER (" + "!" * 30_000 + "true) }"
    subprocess.run([*SCENEKG, "rule", "add", write(path, rule), "--store", graph.path], check=True)
    assert len(graph.query("SELECT * { ?f a <urn:Deep> }")) == 1


def test_long_lists_are_not_chains(graph):
    numbers = " ".join(f"-{n}" for n in range(1, 20_001))
    assert graph.query(f"SELECT (COUNT(*) AS ?n) {{ VALUES ?x {{ {numbers} }} }}")["n"][0] == 20_000


@pytest.mark.parametrize(("command", "status"), [(["query"], -signal.SIGINT), (["rule", "add"], 130)])
def test_ctrl_c_stops_a_query_or_a_rule_at_once(graph, tmp_path, command, status):
    before, path = files(graph.path), write(tmp_path / "slow.rq", f"CONSTRUCT {{}} WHERE {{ {RUNAWAY} }}")
    with subprocess.Popen([*SCENEKG, *command, path, "--store", graph.path], stderr=subprocess.PIPE) as slow:
        try:
            process = psutil.Process(slow.pid)
            eventually(lambda: any(t.id != slow.pid and t.user_time > 0.4 for t in process.threads()), 90)
            slow.send_signal(signal.SIGINT)
            assert slow.wait(15) == status and b"Traceback" not in slow.stderr.read()
        finally:
            slow.kill()
    assert files(graph.path) == before


def test_a_greedy_query_ends_with_a_message(graph):
    before = files(graph.path)
    greedy = "SELECT * { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i } ORDER BY ?a"
    environment = os.environ | {"SCENEKG_QUERY_MEMORY_GB": "0.05"}
    command = [*SCENEKG, "query", greedy, "--store", graph.path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "0.05 GB of memory" in done.stderr
    assert files(graph.path) == before
