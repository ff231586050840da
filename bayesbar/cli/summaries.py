"""Estimates and fits, as the terminal shows them."""

import numpy as np
import xarray as xr

from bayesbar.cli.output import print_message, print_table
from bayesbar.families.registry import MODELS, get_model
from bayesbar.families.specs import MethodSpec, ModelSpec
from bayesbar.reports.edges import find_largest_edges
from bayesbar.reports.fit import statements
from bayesbar.support.errors import format_names
from bayesbar.support.intervals import LEVEL
from bayesbar.support.provenance import settings_of
from bayesbar.support.rounding import format_interval, format_rounded, format_significant

_MAX_EDGES = 10
_MAX_NODES = 40


def print_estimate(result: xr.Dataset, method: MethodSpec) -> None:
    """Print a summary of a frequentist estimate, according to the variables that it holds."""
    model = MODELS[method.model]
    if "adequate" in result and not result["adequate"]:
        _print_estimate_failures(result, model)
    if names := [name for name in model.parameters if name in result]:
        header = ["parameter", "estimate"]
        rows = [[name, format_significant(float(result[name]), 4)] for name in names]
        if "interval" in result:
            header.append(f"{100 * settings_of(result)['level']:g}% interval")
            rows = [[*row, format_interval(*result["interval"].sel(parameter=row[0]).values)] for row in rows]
        print_table(header, rows)
    if "excitatory" in result:
        labels, nodes = result["excitatory"].values, result["node"].values
        for kind, members in ("Excitatory", nodes[labels]), ("Inhibitory", nodes[~labels]):
            print_message(f"{kind} ({len(members):,}): {format_names(members, _MAX_NODES)}")
    if "weights" in result:
        _print_sign_test(result)
        _print_edges(result, {"weights_se": "standard error"})
    for line in method.describe_result(result) if method.describe_result else ():
        print_message(line)
    if "adequate" not in result:
        print_message("This assumes the model and does not check it; `bayesbar fit` does.")


def print_fit(fit: xr.DataTree) -> None:
    """Print the result of the checks, and then the estimates unless a check failed."""
    settings = settings_of(fit)
    model = get_model(settings["model"])
    adequate = "checks" not in fit.children or bool(fit["checks"]["adequate"])
    is_undetermined = statements.is_density_undetermined(fit)
    if adequate and is_undetermined:
        print_message(statements.describe_evidence(fit), "bold yellow")
    if "checks" not in fit.children:
        print_message(
            f"The {model.title} model was not checked. What follows holds only if the data follow it.",
            "bold yellow",
        )
    elif adequate:
        check_count = fit["checks"].sizes["check"]
        print_message(f"The data pass all {check_count} checks of the {model.title} model.", "bold green")
    else:
        _print_fit_failures(fit["checks"].to_dataset(), model)
    if warning := fit["diagnostics"].attrs["trouble"]:
        print_message(
            f"\n{warning}{' Do not rely on these numbers; try more --draws.' * adequate}", "bold yellow"
        )
    if not adequate:
        return
    if not is_undetermined and (evidence := statements.describe_evidence(fit)):
        print_message(evidence)
    print_message()
    _print_posterior(fit, model)
    for describe in (
        statements.describe_assumptions,
        statements.describe_nuisances,
        statements.describe_paper_posterior,
    ):
        if text := describe(fit):
            print_message(f"\n{text}")
    if "network" in fit.children and "weights" in fit["network"]:
        print_message()
        _print_sign_test(fit)
        _print_edges(
            fit["network"].to_dataset(), {"edge_probability": "edge probability", "delay": "delay (s)"}
        )
    likelihood = f"Likelihood: {settings['likelihood']}. " if "likelihood" in settings else ""
    print_message(
        f"\n{likelihood}{settings['chains']} × {settings['draws']:,} draws, seed {settings['seed']}."
    )


def _print_sign_test(result: xr.Dataset | xr.DataTree) -> None:
    settings = settings_of(result)
    if settings.get("signed") and (test := settings.get("sign_test")):
        print_message(
            f"Negative weights are allowed, since the data show some ({test['score']:.1f} standard errors; "
            f"the limit is {test['limit']:.1f})."
        )


def _print_estimate_failures(result: xr.Dataset, model: ModelSpec) -> None:
    settings, failures = settings_of(result), result.attrs["explanation"].splitlines()
    given = "".join(f" with {name} = {settings[name]:g}" for name in model.parameters if name in settings)
    print_message(
        f"These data do not follow the {model.title} model{given}: "
        f"{len(failures)} of {result.sizes['check']} checks failed.",
        "bold red",
    )
    for failure in failures:
        print_message(f"  {failure}")
    print_message(
        "The numbers below do not describe their network. Run `bayesbar fit` for a diagnosis.\n", "bold"
    )


def _print_edges(network: xr.Dataset, optional_columns: dict[str, str]) -> None:
    weights, nodes = network["weights"].values, network["target"].values
    edges = [edge for edge in zip(*find_largest_edges(weights, _MAX_EDGES), strict=True) if weights[edge]]
    columns = {"weights": "weight", **optional_columns}
    names = [name for name in columns if name in network]
    print_message(f"The {len(edges)} largest of {weights.size:,} weights:")
    print_table(
        ["source → target", *(columns[name] for name in names)],
        [
            [f"{nodes[j]} → {nodes[i]}", *(format_significant(float(network[name][i, j])) for name in names)]
            for i, j in edges
        ],
    )


def _print_fit_failures(checks: xr.Dataset, model: ModelSpec) -> None:
    failed = checks.isel(check=~checks["passed"].values)
    print_message(
        f"These data do not follow the {model.title} model: {failed.sizes['check']} of "
        f"{checks.sizes['check']} checks failed.",
        "bold red",
    )
    print_message(
        "The posterior does not describe their network, so no density p and no other estimate is shown."
    )
    for index in np.argsort(-(failed["score"] / failed["limit"]).values):
        check = {
            name: values.values.item()
            for name, values in failed.drop_dims("node").isel(check=index).variables.items()
        }
        unit = " standard errors" * model.report_sections.has_standard_scores
        print_message(
            f"\n{check['check']}: {check['score']:,.1f}{unit}; the limit is {check['limit']:.1f}", "bold"
        )
        print_message(f"  {check['finding']}")
        print_message(f"  {check['advice']}")
    if passed := checks["check"].values[checks["passed"].values].tolist():
        print_message(f"\nPassed: {', '.join(passed)}.")


def _print_posterior(fit: xr.DataTree, model: ModelSpec) -> None:
    rows = []
    for name, parameter in model.parameters.items():
        if parameter.is_primary and name in fit["posterior"]:
            median, lower, upper = statements.summarise_draws(fit["posterior"].dataset[name])
            diagnostics = fit["diagnostics"].to_dataset().sel(parameter=name)
            mixing = f"{float(diagnostics['r_hat']):.3f}", f"{float(diagnostics['ess_bulk']):,.0f}"
            rows.append([name, format_rounded(median, upper - lower), format_interval(lower, upper), *mixing])
    print_table(["parameter", "median", f"{LEVEL:.0%} interval", "R-hat", "effective draws"], rows)
