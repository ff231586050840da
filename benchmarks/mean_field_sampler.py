"""Effective draws of p per second: bayesbar's mean-field samplers beside plain PyMC, on one thread.

Run `python benchmarks/mean_field_sampler.py [relaxation | exact]`. Compilation is left out on both sides,
and warm-up is counted on both.
"""

import sys
import time
import warnings

import arviz as az
import numpy as np
import nutpie
import pymc as pm

import bayesbar as bb
from bayesbar.support.resources import limit_to_one_thread


def report_ess_rate(name, draws, seconds):
    ess = float(az.ess(draws, method="bulk"))
    print(f"{name}: {ess:,.0f} effective draws in {seconds:.2f} s, {ess / seconds:,.2f} a second", flush=True)
    return ess / seconds


def time_bayesbar(name, data, **options):
    bb.fit_mean_field(data, 0.5, draws=10, progress=False, **options)
    start = time.process_time()
    fit = bb.fit_mean_field(data, 0.5, progress=False, **options)
    return report_ess_rate(name, fit.posterior.p.values, time.process_time() - start)


def compare_with_relaxation():
    """θ as normal variables with a Bernoulli's mean and variance. It is given the labels, and we are not."""
    n = 50
    data = bb.simulate(bb.MeanField(n, 0.25, 0.5, 0.5, 0.5), 2000)
    x = data.x.values
    drive = (x[:-1] == data.excitatory.values).astype(float)
    with pm.Model() as model:
        lam, beta, p = (pm.Uniform(name, 0, 1) for name in ("lam", "beta", "p"))
        theta = p + pm.math.sqrt(p * (1 - p)) * pm.Normal("z", shape=(n, n))
        pm.Bernoulli(
            "x", pm.math.clip(lam * beta + (1 - lam) / n * drive @ theta.T, 1e-9, 1 - 1e-9), observed=x[1:]
        )
    compiled = nutpie.compile_pymc_model(model)
    start = time.process_time()
    trace = nutpie.sample(compiled, draws=300, tune=200, chains=1, progress_bar=False)
    baseline = report_ess_rate(
        "Normal relaxation under nutpie", trace.posterior.p.values, time.process_time() - start
    )
    print(f"Ratio: {time_bayesbar('fit_mean_field with its checks', data) / baseline:,.0f}")


def compare_with_default_steps():
    """Both are given the labels, since PyMC's single flips cannot keep their count."""
    data = bb.simulate(bb.MeanField(20, 0.25, 0.5, 0.5, 0.5), 1000)
    with bb.mean_field_model(data, likelihood="exact", excitatory=data.excitatory):
        trace = pm.sample(2500, tune=200, chains=1, quiet=True, compute_convergence_checks=False)
    baseline = report_ess_rate(
        "PyMC's default steps", trace.posterior.p.values, trace.posterior.attrs["sampling_time"]
    )
    options = {"likelihood": "exact", "checks": False}
    print(
        f"Ratio: {time_bayesbar('Labels known', data, excitatory=data.excitatory, **options) / baseline:,.0f}"
    )
    print(f"Ratio: {time_bayesbar('Labels inferred', data, **options) / baseline:,.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bb.FitWarning)
    np.seterr(all="ignore")
    with limit_to_one_thread():
        for case in sys.argv[1:] or ["relaxation", "exact"]:
            {"relaxation": compare_with_relaxation, "exact": compare_with_default_steps}[case]()
