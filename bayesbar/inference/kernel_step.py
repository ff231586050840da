"""Lets `pm.sample` run a model's own Numba sampler."""

from collections.abc import Callable, Iterator, Mapping
from typing import NoReturn
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor
from pymc.step_methods.compound import BlockedStep

from bayesbar.support.errors import InputError

# Given a chain's generator, yields the untransformed value of every free variable, draw after draw.
type ChainFactory = Callable[[np.random.Generator], Iterator[Mapping[str, np.ndarray]]]

_kernels: WeakKeyDictionary[pm.Model, tuple[ChainFactory, list[str]]] = WeakKeyDictionary()


def attach_kernel(model: pm.Model, chain: ChainFactory) -> None:
    """Record the sampler of a finished model, for `numba_step`."""
    _kernels[model] = chain, _list_density_terms(model)


def numba_step(model: pm.Model) -> BlockedStep:
    """The fast step for a model from `bar_model`, or from `mean_field_model(likelihood="exact")`.

    Use it as `pm.sample(model=model, step=bb.numba_step(model))`. Each chain chooses its own start.

    Raises
    ------
    InputError
        If random variables or potentials were added to the model: the step would ignore them.
    """
    if model not in _kernels:
        raise InputError(
            "This model has no Numba step. Pass an unchanged model from bar_model, or from "
            'mean_field_model with likelihood="exact"; sample any other with plain pm.sample.'
        )
    chain, terms = _kernels[model]
    if added := [name for name in _list_density_terms(model) if name not in terms]:
        raise InputError(
            f"The Numba step would ignore what was added to the model: {', '.join(added)}. "
            "Call pm.sample without a step."
        )
    return KernelStep(model.value_vars, chain=chain, model=model)


def reject_predictive_sampling(*arguments: object, **options: object) -> NoReturn:
    """The `random` of an observed variable that PyMC's predictive samplers would get wrong."""
    raise InputError(
        "PyMC cannot draw replicate data from this model, whose likelihood conditions on the observed "
        "past. Give a draw of the parameters to bayesbar.simulate, or a mean-field fit to "
        "bayesbar.add_predictive."
    )


def _list_density_terms(model: pm.Model) -> list[str]:
    return [str(variable.name) for variable in (*model.basic_RVs, *model.potentials)]


class KernelStep(BlockedStep):
    """Updates every free variable at once from a chain that keeps its own state."""

    name = "bayesbar"
    default_blocked = True

    def __init__(
        self,
        vars: list[pytensor.tensor.TensorVariable],
        chain: ChainFactory,
        model: pm.Model,
        **options: object,
    ) -> None:
        self.vars, self._chain = vars, chain
        self._draws: Iterator[Mapping[str, np.ndarray]] | None = None
        self.rng = np.random.default_rng()
        self._variables = []
        for rv in model.free_RVs:
            forward = None
            if (transform := model.rvs_to_transforms[rv]) is not None:  # steps see transformed values
                value = rv.type()
                transformed = transform.forward(value, *rv.owner.inputs)
                forward = pytensor.function([value], transformed, mode="FAST_COMPILE")
            self._variables.append((rv.name, model.rvs_to_values[rv].name, rv.dtype, forward))

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_draws": None}  # a generator cannot be sent to another process

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._draws = None

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict[str, float]]]:
        if self._draws is None:
            self._draws = self._chain(self.rng)
        draw, point = next(self._draws), dict(point)
        for name, value_name, dtype, forward in self._variables:
            value = np.array(draw[name], dtype)
            point[value_name] = value if forward is None else forward(value)
        return point, [{}]  # the progress bar expects one dict of statistics per step
