"""What a family declares about its model and its methods. A callable in a spec may be `Lazy`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import xarray as xr

    from bayesbar.inference.predictor import Predictor
    from bayesbar.simulation.protocols import Process
    from bayesbar.simulation.scenario import Prediction, Scenario

# "counts" and "pairs" are Statistics without and with the count matrices. "process" is the truth.
type InputKind = Literal["counts", "pairs", "raster", "process"]
type Options = Mapping[str, Any]

FOLD_LIMITS = 2, 100  # of cross-validation


def compute_beta_prior_sd(settings: Options, parameter: str) -> float:
    """A `compute_prior_sd` for a model whose scored parameters have Beta priors."""
    a, b = settings["priors"][parameter]
    return float(math.sqrt(a * b / (a + b + 1)) / (a + b))


class Parameter(NamedTuple):
    """A scalar of a model, as reports show it."""

    symbol: str
    meaning: str
    is_primary: bool = True  # whether it is plotted and printed, and not only tabulated


class ReportSections(NamedTuple):
    """The text of a fit's report that depends on the model. Code in `next_steps` is between backticks."""

    next_steps: tuple[str, ...] = ()  # after the checks pass
    alternative_option: str = ""  # the command-line option to try after a check fails
    point_method: str = "frequentist"  # the column of the group `frequentist` in CSV tables
    point_title: str = "point estimate"
    missing_point_estimate: str = ""  # why a fit may lack that group
    has_standard_scores: bool = True  # whether every check's score is in standard errors


@dataclass(frozen=True)
class MethodSpec:
    """An estimator, a fit, or a reference value that is computed from the true process."""

    name: str
    model: str
    function: Callable[..., Any]
    # A function takes (n_nodes, n_steps, options).
    input_kind: InputKind | Callable[[int, float, Options], InputKind] = "raster"
    _: KW_ONLY
    title: str = ""
    # Peak bytes for (n_nodes, n_steps), besides the data.
    estimate_memory: Callable[[int, float], float] = lambda n_nodes, n_steps: 0
    # The method's theory curves. A scenario is one of its own model.
    # For (scenario, n_steps, parameter, options).
    predict_error: Callable[[Any, float, str, Options], Prediction | None] | None = None
    predict_required_steps: Callable[[int], list[Prediction]] | None = None  # for n_nodes
    # For (scenario, options): whether its prior and likelihood are those that generate the data.
    is_bayes_estimator: Callable[[Any, Options], bool] | None = None
    validate_options: Callable[[Options], object] | None = None  # of a study, beyond each one's type
    describe_result: Callable[[xr.Dataset], Iterable[str]] | None = None  # more lines for the terminal
    limit: str = ""  # the reference method that gives this one's value at T = ∞

    @property
    def is_reference(self) -> bool:
        return self.input_kind == "process"


@dataclass(frozen=True)
class ModelSpec:
    """A model family."""

    name: str  # in study files and stored fits; the command line has hyphens for its underscores
    title: str
    scenario_type: Callable[..., Scenario]
    # `bayesbar simulate NAME`: takes n_nodes, seed and options, and its docstring is the command's help.
    create_process: Callable[..., Process]
    _: KW_ONLY
    fit_method: str = ""  # the name of the method that samples the posterior
    parameters: Mapping[str, Parameter] = field(default_factory=dict)  # in the order shown
    scored_parameters: tuple[str, ...] = ("p",)  # a study's report follows the first that was estimated
    known_parameters: tuple[str, ...] = ()  # attributes of the process that a study passes to methods
    bytes_per_pair: int = 60  # of the process and its simulator, per N²
    build_predictor: Callable[[xr.DataTree], Predictor] | None = None
    # For `add_predictive`: takes (fit, draws, group name, seed). Text says why there are none.
    build_replicates: Callable[[xr.DataTree, xr.Dataset, str, int], Iterator[Process]] | str = ""
    compute_prior_sd: Callable[[Options, str], float] | None = None  # from (settings, parameter)
    # For `--model auto`: from (data, the fit's keywords), whether to prefer this to the default, and why.
    match_data: Callable[[xr.Dataset, Options], tuple[bool, str]] | None = None
    fit_recordings: Callable[..., xr.DataTree] | None = None  # for `bayesbar fit-recordings`
    report_sections: ReportSections = field(default_factory=ReportSections)
