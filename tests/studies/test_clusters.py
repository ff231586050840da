"""Real processes: local workers, an outside cluster, and runs and workers that are killed."""

import asyncio
import json
import os
import runpy
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, Security, rpc
from studies.examples import start_cluster

import bayesbar as bb
from bayesbar.studies.execution import cluster

# With no __main__ guard, as users write scripts. The environment can hold up or kill a worker.
SCRIPT = """
import os, sys, time
from pathlib import Path
import bayesbar as bb
import numpy as np

def mine(data, seed):
    from bayesbar.support.resources import count_available_threads
    from threadpoolctl import threadpool_info
    assert {count_available_threads(), *(pool["num_threads"] for pool in threadpool_info())} == {1}
    if "HOLD" in os.environ and data.sizes["node"] == 6:
        Path(os.environ["HOLD"]).touch()
        time.sleep(600)
    if "DIE_ONCE" in os.environ and data.sizes["node"] == 6 and not os.path.exists(os.environ["DIE_ONCE"]):
        Path(os.environ["DIE_ONCE"]).touch()
        os._exit(1)
    if "DIE_ONCE" in os.environ and data.sizes["time"] == 50 and seed % 8 == 0:
        import multiprocessing
        child = multiprocessing.get_context("spawn").Process(target=os.getpid)  # as pm.sample(cores=2) does
        child.start()
        child.join()
        Path(os.environ["DIE_ONCE"]).with_name(f"child-exit-{child.exitcode}").touch()
    return {"p": float(data["x"].mean()), "given_seed": seed}

def create_raster(n_nodes, n_steps, seed, rate):
    return {"x": np.random.default_rng(seed).random((n_nodes, n_steps)).T < rate, "p": rate}

SHARED = dict(n_steps=[50, 300], methods=["mine"], flip_probability=0.1)
GENERATED = dict(process="noise", n_nodes=[6, 20], rate=0.3, **SHARED)
RECORDED = dict(process="recording", file=Path(__file__).with_name("x.npy"), n_observed=6, **SHARED)
VALUES = dict(n_nodes=[6, 20], n_steps=[50, 300], lam=0.5, beta=0.5, p=["prior", 0.3], r_plus=0.75)
STUDY = {
    "seed": 1,
    "replicates": 6,
    "scenario": [{"process": "mean_field", **VALUES}, GENERATED, RECORDED],
    "method": [{"name": "moments"}, {"name": "communities"}],
}
if sys.argv[1:2] == ["run"]:
    bb.compare(STUDY, sys.argv[2], methods={"mine": mine}, processes={"noise": create_raster}, workers=1)
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    path = tmp_path_factory.mktemp("script") / "script.py"
    path.write_text(SCRIPT)
    np.save(path.with_name("x.npy"), np.random.default_rng(0).random((300, 9)) < 0.4)
    return path


@pytest.fixture(scope="module")
def run(script):
    names = runpy.run_path(str(script))

    def run(out, **options):
        functions = {"methods": {"mine": names["mine"]}, "processes": {"noise": names["create_raster"]}}
        results = bb.compare(names["STUDY"], out, **functions, **options)
        assert not results.metrics["failed"].any()
        return (out / "metrics.csv").read_bytes()

    return run


@pytest.fixture(scope="module")
def expected(run, client, tmp_path_factory):
    return run(tmp_path_factory.mktemp("one"), client=client)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start_process(stack, arguments, **options):
    """A process that ends, with its children, when the stack closes."""
    process = psutil.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL, **options)

    def stop():
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                member.kill()
        process.wait()

    stack.callback(stop)
    return process


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_two_workers_give_the_same_bytes_even_if_one_dies(run, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("DIE_ONCE", str(tmp_path / "died"))
    environment = dict(os.environ)
    assert run(tmp_path / "out", workers=2) == expected
    assert (tmp_path / "died").exists() and (tmp_path / "child-exit-0").exists()
    assert dict(os.environ) == environment


def test_a_killed_run_resumes(script, run, expected, tmp_path, capsys):
    out, held = tmp_path / "out", tmp_path / "held"
    with ExitStack() as stack:
        process = start_process(stack, [script, "run", out], env=os.environ | {"HOLD": str(held)})
        wait_until(lambda: process.poll() is not None or (held.exists() and any(out.glob("cache/rows-*"))))
        family = [process, *process.children(recursive=True)]
        listening = [
            c.laddr.ip for member in family for c in member.net_connections() if c.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}
        with pytest.raises(bb.InputError, match="Another run"):
            run(out, workers=1)
        process.kill()
        wait_until(lambda: all(map(has_exited, family)))  # no worker outlives the run
    assert not (out / "metrics.csv").exists()
    capsys.readouterr()
    assert run(out, workers=1) == expected
    assert "180 fits, 180 to compute" not in (said := capsys.readouterr().err) and "180 fits" in said


def test_an_outside_cluster_gives_the_same_bytes(run, expected, tmp_path, monkeypatch):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    notice = tmp_path / "scheduler.json"
    with ExitStack() as stack:
        start_process(stack, ["-m", "dask", "scheduler", *loopback, "--port", 0, "--scheduler-file", notice])
        wait_until(lambda: notice.exists() and notice.read_text().endswith("}"))
        address = json.loads(notice.read_text())["address"]
        for name in "ab":
            (tmp_path / name).mkdir()
            start_process(
                stack, ["-m", "dask", "worker", address, *loopback, "--nthreads", 1], cwd=tmp_path / name
            )
        with cluster.connect_remote_client(address) as client:
            client.wait_for_workers(2, timeout=300)
        monkeypatch.chdir(tmp_path)
        assert run(Path("out"), scheduler=address) == expected
        assert not [*(tmp_path / "a").iterdir(), *(tmp_path / "b").iterdir()]  # the client alone writes


def test_the_local_cluster_rejects_a_client_without_its_credentials():
    async def request_identity(address, connection_args):
        async with rpc(address, connection_args=connection_args, timeout=1) as server:
            return (await server.identity())["type"]

    without_certificate = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    without_certificate.check_hostname, without_certificate.verify_mode = False, ssl.CERT_NONE
    other_certificate = Security.temporary().get_connection_args("client")["ssl_context"]
    other_certificate.verify_mode = ssl.CERT_NONE  # so that only the server can refuse
    with cluster.start_local_client(1) as client:
        (nanny,) = client.cluster.workers.values()
        servers = {
            "Scheduler": client.scheduler.address,
            "Nanny": nanny.address,
            "Worker": nanny.worker_address,
        }
        for kind, address in servers.items():
            assert asyncio.run(request_identity(address, client.connection_args)) == kind
            with pytest.raises(OSError):
                asyncio.run(request_identity(address.replace("tls://", "tcp://"), {}))
            for context in without_certificate, other_certificate:
                with pytest.raises(OSError):
                    asyncio.run(request_identity(address, {"ssl_context": context}))


def test_workers_with_other_code_are_refused(run, client, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "run", lambda function: {"a worker": "another digest"})
    with pytest.raises(bb.InputError, match="differ from this machine's"):
        run(tmp_path, client=client)


def test_a_worker_that_joins_later_is_checked_too(run, client, tmp_path, monkeypatch):
    def change_code(client, progress):  # after the check at the start
        monkeypatch.setattr(
            "bayesbar.studies.execution.fingerprints.compute_code_digest", lambda: "another digest"
        )

    monkeypatch.setattr(cluster, "validate_workers", change_code)
    with pytest.raises(bb.InputError, match="differ from this machine's"):
        run(tmp_path, client=client)
    assert not list(tmp_path.glob("cache/rows-*"))


def test_an_adaptive_cluster_starts_from_no_workers(run, expected, tmp_path):
    with start_cluster(n_workers=0) as adaptive, Client(adaptive, set_as_default=False) as client:
        adaptive.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        assert run(tmp_path, client=client) == expected


def test_an_absent_scheduler_is_named(run, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as reserved, pytest.raises(bb.InputError, match="No Dask scheduler answers"):
        reserved.bind(("127.0.0.1", 0))  # ours, and not listening
        run(tmp_path, scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
