"""`bayesbar simulate`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

import bayesbar as bb
from bayesbar.cli.method_options import build_annotations, convert_options, hyphenate
from bayesbar.cli.options import Overwrite, Seed, expand_options
from bayesbar.cli.output import print_message, validate_output_file, validate_replacement
from bayesbar.families.registry import MODELS
from bayesbar.families.specs import ModelSpec
from bayesbar.support.errors import validate_integer

if TYPE_CHECKING:
    import xarray as xr


def build_simulate_app() -> Typer:
    """A subcommand for each registered model."""
    app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Simulate a raster, with its true network.")
    for name, model in MODELS.items():
        options = build_annotations({name: model.create_process})
        command = expand_options(partial(_write_simulation, model), options=options)
        app.command(hyphenate(name), help=model.create_process.__doc__)(command)
    return app


def _write_simulation(
    model: ModelSpec,
    n_nodes: Annotated[int, Option(help="The number of nodes.")],
    n_steps: Annotated[
        float, Option(metavar="<int>", help="The number of steps in each trial; 1e5 is accepted.")
    ],
    out: Annotated[Path, Option(help="The netCDF file to write.")],
    options: dict[str, object],
    n_observed: Annotated[int | None, Option(help="Keep only a random sample of this many nodes.")] = None,
    n_trials: Annotated[int, Option(help="Independent trials on one network.")] = 1,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    from bayesbar.support.randomness import resolve_seed

    validate_output_file(out)
    keywords = convert_options(model.create_process, options, f"simulate {hyphenate(model.name)}")
    length, n_trials = (
        validate_integer("--n-steps", n_steps),
        validate_integer("--n-trials", n_trials, 1, 10**6),
    )

    def simulate(lengths: int | list[int], seed: int) -> xr.Dataset:
        # One recorded seed gives both the network and the raster.
        return bb.simulate(
            model.create_process(n_nodes, seed, **keywords), lengths, seed, n_observed=n_observed
        )

    if not overwrite:
        validate_replacement(out, partial(_is_same_simulation, simulate, length, n_trials, seed))
    seed = resolve_seed(seed)
    data = simulate(length if n_trials == 1 else [length] * n_trials, seed)
    bb.save(data, out, overwrite=True)
    print_message(f"Wrote {out}: {data.sizes['node']:,} nodes, {length * n_trials:,} steps, seed {seed}.")


def _is_same_simulation(
    simulate: Callable[[int, int], xr.Dataset],
    length: int,
    n_trials: int,
    seed: int | None,
    stored: xr.Dataset,
) -> bool:
    """Whether the same options gave `stored`. Without a `seed`, the stored one is assumed."""
    settings = bb.settings_of(stored)
    if stored.attrs["kind"] != "raster" or "process" not in settings or seed not in (None, settings["seed"]):
        return False
    stored_trials = int(stored["trial"][-1]) + 1 if "trial" in stored.coords else 1
    if (stored.sizes["time"], stored_trials) != (length * n_trials, n_trials):
        return False
    start = simulate(min(length, 2), settings["seed"])
    same_settings = bb.settings_of(start) | {"n_steps": length * n_trials} == settings
    return same_settings and start.drop_dims("time").equals(stored.drop_dims("time"))
