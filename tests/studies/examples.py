"""Small studies, and the cluster, that the tests share."""

from distributed import LocalCluster

MEAN_FIELD = {
    "process": "mean_field",
    "n_nodes": 12,
    "n_steps": [50, 200],
    "lam": 0.5,
    "beta": 0.5,
    "p": 0.5,
    "r_plus": 0.5,
}
BAR = {"process": "bar", "n_nodes": 4, "n_steps": [200, 800]}


def build_study(*methods, scenario=MEAN_FIELD, replicates=4, seed=1, **values):
    """One scenario, with `values` in place of its own. A method is a name or a table."""
    tables = [{"name": method} if isinstance(method, str) else method for method in methods]
    return {"seed": seed, "replicates": replicates, "scenario": [scenario | values], "method": tables}


def start_cluster(n_workers):
    """Workers inside this process, on loopback."""
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=None,
    )
