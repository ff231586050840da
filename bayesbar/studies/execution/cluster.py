"""The Dask cluster that a study runs on."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec

import dask
from distributed import Client, LocalCluster

from bayesbar.studies.execution.fingerprints import VERSION_REMEDY, compute_code_digest
from bayesbar.support.errors import InputError
from bayesbar.support.progress import print_status

_LOOPBACK = "127.0.0.1"
_CONNECT_TIMEOUT_SECONDS = 10.0
# A terminal sends Ctrl-C to the workers too. The caller stops them, without a traceback from each.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
_LOCAL_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Dask samples its own state 50 times a second, on cores that the workers could use.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    # Dask's default also sets MALLOC_TRIM_THRESHOLD_, which makes every large array cost page faults.
    "distributed.nanny.pre-spawn-environ": {f"{name}_NUM_THREADS": 1 for name in ("OMP", "MKL", "OPENBLAS")},
}


@contextmanager
def _isolate_main_process() -> Iterator[None]:
    """Hide the user's script, which each worker would run again, and undo Dask's changes to `os.environ`."""
    main, environment = sys.modules["__main__"], os.environ.copy()
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        os.environ.clear()
        os.environ.update(environment)


@contextmanager
def start_local_client(worker_count: int) -> Iterator[Client]:
    """Single-threaded worker processes that listen on loopback only, behind TLS and with no dashboard."""
    with (
        dask.config.set(_LOCAL_CONFIG),
        _isolate_main_process(),
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            processes=True,
            host=_LOOPBACK,
            security=True,  # temporary TLS credentials: every user of a machine can reach its loopback ports
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},  # the empty HTTP server's, not 8787
            memory_limit=None,  # checked before the run; Dask would pause a worker indefinitely
            preload=[_IGNORE_CTRL_C],
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def connect_remote_client(address: str) -> Iterator[Client]:
    """A connection to a scheduler that is already running."""
    try:
        client = Client(address, set_as_default=False, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Check the address: {error}") from None
    with client:
        yield client


def validate_workers(client: Client, progress: bool) -> None:
    """Wait for a worker, and refuse those whose results could differ from this machine's."""
    if not client.nthreads():
        print_status("Waiting for a worker to join the cluster.", progress)
    try:
        # The wait is for a task, because an adaptive cluster starts no worker until it has one.
        digests = (
            client.submit(compute_code_digest, pure=False).result(),
            *client.run(compute_code_digest).values(),
        )
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"The cluster cannot run bayesbar: {error}. {VERSION_REMEDY}".replace("\n", " ")
        ) from None
    if set(digests) != {compute_code_digest()}:
        raise InputError(
            f"The workers' bayesbar, Python or libraries differ from this machine's. {VERSION_REMEDY}"
        )
