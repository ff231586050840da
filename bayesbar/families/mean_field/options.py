"""The options and limits that several mean-field methods share."""

from typing import Annotated

from bayesbar.support.options import Option

MIN_BOOTSTRAP, MAX_BOOTSTRAP = 20, 100_000
MAX_POPULATION = 10**12
PRIOR_PARAMETERS = ("lam", "beta", "p", "r_plus")

PopulationSize = Annotated[
    int | None,
    Option(
        "the size of the whole network, hidden nodes included", limits=(2, MAX_POPULATION), from_scenario=True
    ),
]
