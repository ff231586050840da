"""Run a study."""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesbar.families.registry import list_fit_methods
from bayesbar.studies.design.external_scenarios import validate_generators
from bayesbar.studies.design.study_file import identify_study, read_design
from bayesbar.studies.execution import memory_estimates
from bayesbar.studies.methods import Functions
from bayesbar.support.errors import InputError, validate_boolean, validate_integer
from bayesbar.support.progress import print_status

if TYPE_CHECKING:
    from distributed import Client

    from bayesbar.studies.results import Results


def compare(
    study: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    methods: Functions | None = None,
    processes: Functions | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,  # noqa: UP037 (unquoted, these break inspect.signature)
    progress: bool = True,
    overwrite: bool = False,
) -> "Results":  # noqa: UP037
    """Fit every method to every replicate of every scenario, on Dask.

    Parameters
    ----------
    study : path, str or dict
        A study file, the name of a bundled study, or a dict with a study file's keys.
    out : path, optional
        The directory for `estimates.parquet`, `metrics.csv` and `timings.csv`. Fits that it already holds
        are not computed again. Without it nothing is kept on disk.
    methods : dict of callable, optional
        Your own methods by name. Each takes a Dataset with `x(time, node)`, and returns estimates, a
        DataTree with a posterior, or a PyMC model.
    processes : dict of callable, optional
        Your own generators by name, for scenarios with that `process`. Each takes the scenario's values and
        `seed` as keywords, and returns a process, or a dict or Dataset with a raster `x` and its truth.
    workers : int, optional
        How many local processes to start. The default is one per core.
    scheduler : str, optional
        The address of a running Dask scheduler, instead of local processes.
    client : distributed.Client, optional
        A connected client, instead of local processes. It is left open.
    progress : bool
    overwrite : bool
        Replace a different result in `out`, and files there that bayesbar did not write.

    Returns
    -------
    Results
        The tables `estimates`, `metrics`, `timings`, `ratios` and `rates`. `report` takes it.
    """
    if sum(choice is not None for choice in (workers, scheduler, client)) > 1:
        raise InputError("Give only one of workers, scheduler and client.")
    if not isinstance(functions := {} if methods is None else methods, Mapping):
        raise InputError('methods must be a dict of functions by name, such as {"mine": my_estimator}.')
    generators = validate_generators({} if processes is None else processes)
    design = read_design(study, functions, generators)
    memory_estimates.validate_fit_count(design)
    peak = memory_estimates.estimate_peak_memory(design)
    if is_local := scheduler is None and client is None:
        workers = memory_estimates.choose_worker_count(
            peak, None if workers is None else validate_integer("workers", workers)
        )

    # Dask takes a second to import, which a mistake in the study file should not have to wait for.
    from bayesbar.io.output_directory import OutputDirectory
    from bayesbar.studies.execution import cluster, runner
    from bayesbar.studies.execution.fingerprints import compute_fingerprints
    from bayesbar.studies.execution.store import open_store
    from bayesbar.studies.results import collect_results

    pickled = runner.pickle_functions(functions)
    sources = {
        label: source for label in design.scenarios if (source := design.get_source(label, generators))
    }
    pickled_sources = runner.pickle_sources(sources)
    used_generators = {label: sources[label] for label in sources if label not in design.recording_digests}
    fingerprints = compute_fingerprints(design.methods, functions, design.seed, used_generators)
    fingerprints.source_keys.update(design.recording_digests)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        output_directory = OutputDirectory(
            directory, identify_study(design), validate_boolean("overwrite", overwrite)
        )
        output_directory.validate(result=True)
        store = stack.enter_context(open_store(directory))
        plan = runner.plan_missing_jobs(design, fingerprints, store.get_rows())
        fit_count = sum(sum(cells.values()) for cells in design.count_cell_replicates().values())
        missing_count = sum(map(runner.count_fits, plan.values()))
        print_status(f"{design.title}: {fit_count:,} fits, {missing_count:,} to compute.", progress)
        for label, reason in fingerprints.untracked.items():
            print_status(
                f"The fits of {label} are computed in every run, because {reason}.",
                progress and out is not None,
            )
        if plan:
            with ExitStack() as connection:
                if is_local:
                    job_count = sum(map(len, plan.values()))
                    client = connection.enter_context(
                        cluster.start_local_client(min(workers or 1, job_count))
                    )
                else:
                    client = client or connection.enter_context(cluster.connect_remote_client(str(scheduler)))
                    cluster.validate_workers(client, progress)
                    for worker in client.scheduler_info(n_workers=-1)["workers"].values():
                        memory_estimates.validate_worker_memory(peak, worker["memory_limit"] or peak.n_bytes)
                if any(method.name in list_fit_methods() for method in design.methods.values()):
                    print_status("Each worker compiles a model when it first needs it.", progress)
                runner.run_plan(
                    client,
                    design,
                    fingerprints,
                    pickled,
                    pickled_sources,
                    plan,
                    store,
                    progress,
                    not is_local,
                )
        results = collect_results(design, fingerprints.get_row_key, store.get_rows(), generators)
        if out is not None:
            with output_directory.stage_files() as staging_directory:
                results.save(staging_directory)
            store.merge_files()
    if failed_count := int((results.estimates["failure"] != "").sum()):
        print_status(
            f"{failed_count:,} of {fit_count:,} fits failed. The column `failure` of the estimates says why.",
            progress,
        )
    return results
