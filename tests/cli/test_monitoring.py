"""Status, metrics and logs, as an operator meets them."""

import json
import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request

import numpy as np
import pytest
from test_workers import GRAPH, TRAIN

AWKWARD = 'a "b"\nc\\d\x1b[2J é'


def get(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=60) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


@pytest.fixture
def served(shell):
    """The address of a server that holds an awkward name, and that of its metrics."""
    process = shell.start("ps", "--data", "store", "--listen", "127.0.0.1:0", "--metrics", 0)
    site = re.search(r"(http://127\.0\.0\.1:\d+)/metrics", process.stderr.readline())[1]
    address = process.stdout.readline().split()[-1]
    shell("put", AWKWARD, shell.save("x.npy", np.ones(3, np.float32)), "--cluster", address)
    return address, site


def test_metrics_quote_names_and_count_commits(served):
    code, text = get(f"{served[1]}/metrics")
    samples = dict(line.rsplit(" ", 1) for line in text.split("\n") if line.startswith("varhold"))
    assert code == 200
    assert samples['varhold_variable_bytes{variable="a \\"b\\"\\nc\\\\d\x1b[2J é"}'] == "12"
    assert samples["varhold_ready"] == "1"
    commits = samples["varhold_commit_seconds_count"]
    assert int(commits) >= 3
    assert samples['varhold_commit_seconds_bucket{le="+Inf"}'] == commits


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool")
def test_promtool_accepts_the_metrics(served):
    text = get(f"{served[1]}/metrics")[1].encode()
    done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_probes_answer_and_other_paths_do_not(served):
    codes = [get(served[1] + path)[0] for path in ("/healthz", "/readyz", "/", "/metrics/x")]
    assert codes == [200, 200, 404, 404]


def test_a_metrics_port_in_use_leaves_no_store(shell, served):
    taken = served[1].removeprefix("http://")
    ps = ["ps", "--data", "other", "--listen", "127.0.0.1:0", "--metrics"]
    assert "in use" in shell.error(*ps, taken)
    assert "metrics" in shell.error(*ps, "99999")
    assert not (shell.folder / "other").exists()


def test_only_a_server_with_metrics_loads_the_http_library(shell):
    with open(f"/proc/{shell.server().process.pid}/maps") as maps:
        assert "microhttpd" not in maps.read()


def test_status_shows_names_as_text(shell, served):
    status = ["status", "--cluster", served[0], "--interval", 0.01, "--timeout", 60]
    assert 'a "b"\\x0ac\\d\\x1b[2J é' in shell(*status)
    assert shell.json(*status)["variables"][0]["name"] == AWKWARD


def test_status_fails_while_a_server_is_down(shell):
    server = shell.server()
    server.process.kill()
    server.process.wait()
    done = shell.run("status", "--cluster", server.address, "--interval", 0.01, "--timeout", 0.2)
    assert done.returncode == 1
    assert re.search(rf"{server.address} +DOWN", done.stdout)
    assert done.stderr.endswith(f"{server.address}: nothing is listening there\n")


def test_live_status_follows_a_server_through_a_restart(shell):
    server = shell.server()
    live = shell.start(
        "status", "--cluster", server.address, "--live", "--interval", 0.02, "--json"
    )

    def look():
        return json.loads(live.stdout.readline())["servers"][0]

    shell.wait_for(lambda: look().get("starts") == 1)
    server.process.kill()
    server.process.communicate()
    shell.wait_for(lambda: not look()["up"])
    server.start()
    shell.wait_for(lambda: look().get("starts") == 2)
    live.send_signal(signal.SIGINT)
    assert live.communicate()[1] == ""
    assert live.returncode == 0


def log_of_a_server(shell, *options):
    process = shell.start("ps", "--data", AWKWARD, "--listen", "127.0.0.1:0", *options)
    shell("stop", "--cluster", process.stdout.readline().split()[-1])
    log = process.communicate()[1]
    assert (shell.folder / ".varhold" / "key").read_text().strip() not in log
    return log.splitlines()


def test_a_log_has_one_line_for_each_record_whatever_the_path(shell):
    assert log_of_a_server(shell) == []
    lines = log_of_a_server(shell, "--log", "info")
    records = [json.loads(x) for x in log_of_a_server(shell, "--log=debug", "--log-format=json")]
    assert len(lines) == sum(record["level"] == "info" for record in records) == 4
    assert {record["data"] for record in records} == {AWKWARD}
    assert any(record["level"] == "debug" for record in records)
    for line in lines:
        assert re.fullmatch(r"[\d-]+T[\d:.]+Z varhold\[\d+\] info: .*", line)
        assert json.loads(line.split(" data=")[1]) == AWKWARD


def test_errors_are_json_too_in_a_json_log(shell):
    shell.environment["VARHOLD_LOG_FORMAT"] = "JSON"
    record = json.loads(shell.error("ls", "--data", "missing"))
    assert (record["level"], record["command"]) == ("error", "ls")
    assert record["message"] == "there is no store in 'missing'"


def test_a_mistyped_log_level_is_refused(shell):
    assert "'loud' is none of error, warning" in shell.error("ls", "--log", "loud")
    shell.environment["VARHOLD_LOG"] = "loud"
    assert "in VARHOLD_LOG" in shell.error("ls")


def test_status_names_the_worker_that_a_round_waits_for(shell, served):
    (shell.folder / "model.pbtxt").write_text("".join(GRAPH))
    shell.save("x.npy", np.ones((64, 4), np.float32))
    cluster, workers = ["--cluster", served[0]], []
    for rank in "01":
        shell.environment.update(VARHOLD_RANK=rank, VARHOLD_WORKERS="2")
        train = [*TRAIN, 10**9, "--sync", "--wait", 600, "--log", "error"]
        workers.append(shell.start(*train, *cluster))

    def look():
        return shell.json("status", *cluster, "--interval", 0.01, "--timeout", 60)

    def long_wait():
        return next((wait for wait in look()["waits"] if wait["seconds"] > 0.2), None)

    shell.wait_for(lambda: [worker["step"] > 0 for worker in look()["workers"]] == [True, True])
    workers[1].send_signal(signal.SIGSTOP)
    wait = shell.wait_for(lambda: (w := long_wait()) and w["for"] == "round" and w)
    first, second = look()["workers"]
    assert (wait["client"], wait["holder"]) == (first["client"], second["client"])
    assert second["client"].endswith(f"/{workers[1].pid}")
    assert (first["mode"], first["behind"], first["staleness"]) == ("synchronous", 0, 0)
    assert wait["subject"] == first["job"]
    metrics = get(f"{served[1]}/metrics")[1]
    assert 'varhold_waiting_clients{for="round"} 1\n' in metrics
    assert f'varhold_worker_step{{group="{first["job"]}",rank="0"}} {first["step"]}\n' in metrics
