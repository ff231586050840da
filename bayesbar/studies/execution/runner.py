"""Submitting the missing fits to workers in batches, and storing their rows on completion."""

import itertools
import pickle
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress

import cloudpickle
import pyarrow as pa
from distributed import Client, Future, KilledWorker, as_completed

from bayesbar.studies.design.study_file import Design
from bayesbar.studies.execution.fingerprints import (
    Fingerprints,
    list_modules_sent_by_value,
    validate_worker_code,
)
from bayesbar.studies.execution.replicate import Batch, BatchResult, Job, run_batch
from bayesbar.studies.execution.store import Store
from bayesbar.studies.methods import Functions
from bayesbar.support.errors import ExecutionError, InputError
from bayesbar.support.progress import track_progress

_BATCH_SECONDS = 1.0  # long enough to hide Dask's cost per task, short enough to lose little
_BATCHES_PER_WORKER = 2  # one running and one waiting
# An adaptive cluster asks for a worker per 5 s of submitted work, so it grows only if each has more.
_BATCHES_PER_ADAPTIVE_WORKER = 16

type Plan = dict[str, list[Job]]  # by scenario


def plan_missing_jobs(design: Design, fingerprints: Fingerprints, stored: pa.Table) -> Plan:
    """What the design asks for and the store lacks."""
    cell = ["scenario", "n_steps", "key"]
    grouped = stored.group_by(cell).aggregate([("replicate", "distinct")]).to_pylist()
    cached = {tuple(row[name] for name in cell): set(row["replicate_distinct"]) for row in grouped}
    plan = {}
    for scenario, cells in design.count_cell_replicates().items():
        fits: dict[int, dict[tuple[float, str], None]] = {}
        for (n_steps, label), replicates in cells.items():
            key = fingerprints.get_row_key(scenario, label)
            for replicate in set(range(replicates)) - cached.get((scenario, n_steps, key), set()):
                fits.setdefault(replicate, {})[n_steps, key] = None
        if fits:
            plan[scenario] = [Job(replicate, list(fits[replicate])) for replicate in sorted(fits)]
    return plan


def count_fits(jobs: Iterable[Job]) -> int:
    return sum(len(job.fits) for job in jobs)


def pickle_functions(functions: Functions, noun: str = "methods") -> bytes:
    """Users' functions with the code of their own modules, which a worker may not be able to import."""
    with ExitStack() as stack:
        for module in list_modules_sent_by_value(functions):
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(dict(functions)))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"Your {noun} cannot be sent to workers: {error}. Create that object inside the function."
            ) from None
        except NameError as error:  # cloudpickle evaluates annotations
            raise InputError(
                f"Your {noun} cannot be sent to workers: {error}. Import it, or quote the annotation."
            ) from None


def pickle_sources(sources: Functions) -> dict[str, bytes]:
    """Each scenario's generator or recording. One that scenarios share is pickled once."""
    distinct = {id(source): source for source in sources.values()}
    pickled = {key: pickle_functions({"source": source}, "processes") for key, source in distinct.items()}
    return {scenario: pickled[id(source)] for scenario, source in sources.items()}


def run_plan(
    client: Client,
    design: Design,
    fingerprints: Fingerprints,
    pickled: bytes,
    pickled_sources: Mapping[str, bytes],
    plan: Plan,
    store: Store,
    progress: bool,
    is_adaptive: bool,
) -> None:
    """Compute every job of the plan. `is_adaptive` means that the cluster may add workers on demand."""
    batches_per_worker = _BATCHES_PER_ADAPTIVE_WORKER if is_adaptive else _BATCHES_PER_WORKER
    job_seconds: dict[str, float] = {}

    def build_batch(scenario: str, jobs: list[Job]) -> Batch:
        methods = {
            fingerprints.get_row_key(scenario, label): method for label, method in design.methods.items()
        }
        return Batch(
            design.scenarios[scenario], design.seed, methods, pickled, pickled_sources.get(scenario), jobs
        )

    batches = itertools.starmap(build_batch, _split_batches(design, plan, job_seconds))
    running: dict[Future, Batch] = {}
    finished = as_completed(loop=client.loop, with_results=True, raise_errors=False)

    def submit_batches() -> None:
        free_slots = batches_per_worker * max(len(client.nthreads()), 1) - len(running)
        for batch in itertools.islice(batches, max(free_slots, 0)):
            # Dask's remedy for a large task, scattering its data, would lose them with their worker.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                future = client.submit(_run_validated_batch, batch, fingerprints, pure=False)
            running[future] = batch
            finished.add(future)

    with track_progress("Fits", sum(map(count_fits, plan.values())), progress) as advance:
        try:
            submit_batches()
            for group in finished.batches():
                completed = [
                    (running.pop(future), result) for future, result in group if future.status == "finished"
                ]
                job_seconds |= {batch.scenario.label: result.seconds for batch, result in completed}
                submit_batches()
                if completed:
                    store.add(pa.concat_tables([result.rows for _, result in completed]))
                    advance(sum(count_fits(batch.jobs) for batch, _ in completed))
                for batch, result in completed:
                    if result.error:
                        raise InputError(
                            f"The study stopped on {batch.scenario.label}, {result.error} "
                            "Finished fits are kept."
                        )
                for future, _ in group:
                    if future in running:
                        _raise_failure(future, running[future])
        finally:
            with suppress(OSError):  # the scheduler may be gone
                client.cancel(list(running))


def _run_validated_batch(batch: Batch, fingerprints: Fingerprints) -> BatchResult:
    """Every batch checks its worker, since workers can join or restart at any time."""
    validate_worker_code(fingerprints)
    return run_batch(batch)


def _split_batches(
    design: Design, plan: Plan, job_seconds: Mapping[str, float]
) -> Iterator[tuple[str, list[Job]]]:
    """Batches sized by the times seen so far. The largest networks go first, so that workers end together."""
    for scenario in sorted(plan, key=lambda label: -design.scenarios[label].n_nodes):
        jobs, batch_size = deque(plan[scenario]), 1
        while jobs:
            if scenario in job_seconds:  # grown gradually, since a resumed run's jobs differ in size
                batch_size = max(
                    1, min(4 * batch_size, int(_BATCH_SECONDS / max(job_seconds[scenario], 1e-4)))
                )
            yield scenario, [jobs.popleft() for _ in range(min(batch_size, len(jobs)))]


def _raise_failure(future: Future, batch: Batch) -> None:
    location = f"{batch.scenario.label}, replicate {batch.jobs[0].replicate}"
    remedy = "Finished fits are kept, and the same command resumes the study."
    if future.status != "error":
        raise ExecutionError(f"The cluster dropped the work on {location}. {remedy}")
    error = future.exception()
    if isinstance(error, KilledWorker):
        raise ExecutionError(
            f"Workers keep dying on {location}: a method crashes or runs out of memory. {remedy}"
        )
    if isinstance(error, InputError | MemoryError | OSError | ImportError):
        error_type = InputError if isinstance(error, InputError) else ExecutionError
        raise error_type(
            f"A worker stopped on {location}: {type(error).__name__}: {error} {remedy}"
        ) from error
    raise error
