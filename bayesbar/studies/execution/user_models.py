"""Sampling the PyMC models that users' methods return, compiling each structure once per worker."""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from nutpie.compile_pymc import CompiledPyMCModel
from pytensor.graph.basic import Variable, equal_computations

from bayesbar.inference.nuts import sample_nuts
from bayesbar.studies.design.options import SamplingOptions

_TUNING_STEPS = 500


class _Structure(NamedTuple):
    """All that a compiled model depends on, besides the values of its `pm.Data`."""

    signature: list[object]
    inputs: list[Variable]
    outputs: list[Variable]

    @classmethod
    def from_model(cls, model: pm.Model) -> _Structure:
        data = model.data_vars
        signature: list[object] = [(v.name, v.type) for v in [*model.value_vars, *model.deterministics]]
        signature += [(v.name, v.type, v.get_value(borrow=True).shape) for v in data]
        signature += [(name, length.eval().item()) for name, length in model.dim_lengths.items()]
        signature += [repr(np.asarray(value).tolist()) for value in model.rvs_to_initial_values.values()]
        lengths = [length for length in model.dim_lengths.values() if hasattr(length, "get_value")]
        outputs = [model.logp(), *model.replace_rvs_by_values(model.deterministics)]
        return cls(signature, [*model.value_vars, *data, *lengths], outputs)

    def matches(self, other: _Structure) -> bool:
        return self.signature == other.signature and bool(
            equal_computations(self.outputs, other.outputs, self.inputs, other.inputs)
        )


_compiled_models: deque[tuple[_Structure, pm.Model, CompiledPyMCModel]] = deque(maxlen=32)


def sample_model(model: pm.Model, options: Mapping[str, object], seed: int) -> xr.DataTree:
    """Sample with nutpie, or with PyMC's default steps if some variables are discrete."""
    sampling = SamplingOptions.model_validate(
        {key: options[key] for key in ("draws", "chains") if key in options}
    )
    settings: dict[str, Any] = {"draws": sampling.draws, "chains": sampling.chains, "tune": _TUNING_STEPS}
    if model.discrete_value_vars:
        return pm.sample(
            **settings, model=model, cores=1, random_seed=seed, quiet=True, compute_convergence_checks=False
        )
    compiled = _compile_model(model)
    draws, statistics = sample_nuts(compiled, **settings, seed=seed)
    posterior = {}
    for name in (variable.name for variable in [*model.free_RVs, *model.deterministics]):
        shape = compiled.shapes[name]
        dims = ("chain", "draw", *(f"{name}_{axis}" for axis in range(len(shape))))
        posterior[name] = (dims, draws[name].reshape(sampling.chains, sampling.draws, *shape))
    sample_stats = xr.Dataset({"diverging": (("chain", "draw"), statistics["diverging"])})
    return xr.DataTree.from_dict({"posterior": xr.Dataset(posterior), "sample_stats": sample_stats})


def _compile_model(model: pm.Model) -> CompiledPyMCModel:
    structure = _Structure.from_model(model)
    for cached_structure, cached_model, compiled in _compiled_models:
        if cached_structure.matches(structure):
            values = {variable.name: variable.get_value() for variable in model.data_vars}
            for name, value in values.items():
                cached_model[name].set_value(value)  # nutpie takes its starting point from the first model
            used = {variable.name for variable in compiled.shared_var_keys}
            return compiled.with_data(**{name: value for name, value in values.items() if name in used})
    compiled = nutpie.compile_pymc_model(model)
    _compiled_models.append((structure, model, compiled))
    return compiled
