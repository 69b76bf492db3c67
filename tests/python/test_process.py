"""Threads, signals, fork and the end of the program."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import varhold


def run_python(code, *arguments):
    command = [sys.executable, "-c", f"import sys, varhold\n{code}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


@contextlib.contextmanager
def signal_soon(handler):
    before = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, before)


def test_threads_that_share_a_counter_each_get_their_own_numbers(client):
    counter = client.create("n", 0)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(counter.add, [1] * 100)) == list(range(1, 101))


def test_a_waiting_call_lets_other_threads_run(client):
    with ThreadPoolExecutor(1) as pool:
        watched = pool.submit(client.watch, "topic", timeout=30)
        time.sleep(0.05)
        client.publish("topic", [client.create("w", 7)])
        assert watched.result().read() == {"w": 7}


def test_closing_ends_the_calls_of_other_threads(client):
    w = client.create("w", 0)
    with ThreadPoolExecutor(1) as pool:
        watched = pool.submit(client.watch, "topic", timeout=30)
        time.sleep(0.05)
        client.close()
        with pytest.raises(varhold.Error, match="closed"):
            watched.result()
    with pytest.raises(varhold.Error, match="client is closed"):
        w.read()
    assert w.shape == ()


def test_ctrl_c_ends_a_wait_and_leaves_the_client_usable(client):
    with signal_soon(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        client.watch("topic", timeout=30)
    assert client.create("n", 1).add(1) == 2


def test_a_signal_handler_that_uses_the_waiting_client_gets_an_error_not_a_deadlock(client):
    with signal_soon(lambda *_: client.flush()), pytest.raises(varhold.BusyError, match="handler"):
        client.watch("topic", timeout=30)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_a_clear_error_and_spoils_nothing(client):
    w = client.create("n", 0)
    if (child := os.fork()) == 0:
        try:
            w.add(1)
        except varhold.Error as error:
            client.close()
            os._exit(0 if "fork" in str(error) else 2)
        finally:
            os._exit(3)
    assert os.waitpid(child, 0)[1] == 0
    assert w.add(1) == 1


def test_the_end_of_the_program_confirms_writes_or_fails(tmp_path):
    start = "w = varhold.open(sys.argv[1]).create('w', 0)\n"
    assert run_python(start + "w.add(5, wait=False)", tmp_path).returncode == 0
    refused = run_python(start + "w.compare_and_assign(w.version + 1, 9, wait=False)", tmp_path)
    assert (refused.returncode, "not confirmed" in refused.stderr) == (1, True)
    with varhold.open(tmp_path) as client:
        assert client["w"].read() == 5


def test_a_dead_server_is_named_when_the_timeout_passes(servers):
    with varhold.connect(servers.addresses) as client:
        w = client.create("w", [0, 0], partitions=2)
        servers.kill()
        client.timeout = 0.2
        with pytest.raises(ConnectionError, match=r"127\.0\.0\.1"):
            w.read()
        servers.start()
        client.timeout = 60


def test_the_store_loads_no_blas_of_ours():
    maps = run_python("varhold.open().create('w', 0)\nprint(open('/proc/self/maps').read())").stdout
    assert "libvarhold.so" in maps
    assert "libvarhold-graph" not in maps
