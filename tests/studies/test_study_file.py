import inspect
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies.examples import BAR, MEAN_FIELD, build_study

import bayesbar as bb
from bayesbar.families.registry import METHODS
from bayesbar.studies.design.study_file import find_bundled_studies, read_design
from bayesbar.support.lazy import resolve
from bayesbar.support.options import list_options

WITHOUT_P = {key: value for key, value in MEAN_FIELD.items() if key != "p"}


@pytest.mark.parametrize(
    ("mistaken", "words"),
    [
        (build_study("moments") | {"replicate": 3}, "Unknown key 'replicate'. Did you mean 'replicates'"),
        (
            build_study("moments", n_node=5),
            r"\[\[scenario\]\] 1: Unknown key 'n_node'. Did you mean 'n_nodes'",
        ),
        (build_study("moments", process="meanfield"), "Did you mean 'mean_field'"),
        (build_study("moments", process=["mean_field", "bar"]), "Unknown process"),
        (build_study("moment"), r"\[\[method\]\] 1: Unknown method 'moment'. Did you mean 'moments'"),
        (build_study({"name": "moments", "detla": 1}), "Unknown key 'detla'. Did you mean 'delta'"),
        (build_study({"name": "moments", "delta": 0}), "delta = 0 is not valid"),
        (build_study({"name": "moments", "bootstrap": 5}), "bootstrap"),
        (build_study({"name": "fit_mean_field", "likelihood": "colapsed"}), "Did you mean 'collapsed'"),
        (build_study({"name": "fit_mean_field", "priors": {"lamda": [1, 2]}}), "Did you mean 'lam'"),
        (build_study("moments") | {"report": {"eror": "rmse"}}, r"\[report\]: .* Did you mean 'error'"),
        (build_study("moments", methods=["momentz"]), "Did you mean 'moments'"),
        (build_study("moments", scenario=WITHOUT_P), "'p' is missing"),
        (build_study("moments", p=[0.5, 1.5]), "p = 1.5 is not valid"),
        (build_study("moments", p=True), "p = True is not valid"),
        (build_study("moments", lam=0), "lam must be above 0"),
        (build_study("moments", mu=0.2), "either beta or mu"),
        (build_study("moments", n_steps=[]), "empty list"),
        (build_study("moments", n_steps=10.5), "n_steps must be a whole number"),
        (build_study("moments", replicates=0), "replicates must be at least 1"),
        (build_study("moments", "moments"), "Another method is labelled"),
        (build_study("moments", "direct_ml"), "No scenario uses the method 'direct_ml'"),
        (build_study("moments", scenario=BAR), "None of the methods"),
        (build_study("moments", scenario=BAR, methods="moments"), "no r_plus"),
        (build_study("direct_ml", scenario=BAR, p=0.5), "and not p"),
        (build_study("moments") | {"scenario": MEAN_FIELD}, "two brackets"),
        (build_study(), r"no \[\[method\]\]"),
        (build_study("moments", replicates=10**9), r"2,000,000,000 fits, whose rows need about 8,000 GB"),
        (build_study("direct_ml", scenario=BAR, n_nodes=1000, n_steps=1e9), r"about 13,\d+.\d GB per worker"),
        (build_study("moments", n_nodes=range(2, 102), p=[k / 100 for k in range(100)]), "10,000 scenarios"),
        ("headlin", "Did you mean 'headline'"),
    ],
)
def test_invalid_input_is_reported_before_any_work(mistaken, words, tmp_path):
    with pytest.raises(bb.InputError, match=words) as caught:
        bb.compare(mistaken, tmp_path / "out")
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "out").exists()


def test_files_as_people_save_them(tmp_path):
    text, path = find_bundled_studies()["demo"].read_text(encoding="utf-8"), tmp_path / "mine.toml"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_design(path, {}).blocks == read_design("demo", {}).blocks
    for contents, words in [
        (text.encode("utf-16"), "Save .* as UTF-8"),
        (b"seed = 1\nx = ]", "mine.toml.*line 2"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(bb.InputError, match=words):
            read_design(path, {})


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.permutations(list(MEAN_FIELD.items())), st.sampled_from([1, 1.0]), st.sampled_from([12, 1.2e1]))
def test_a_scenario_is_known_by_its_values_and_not_their_spelling(items, one, n_nodes):
    spelt = build_study(
        "moments", scenario=dict(items), r_plus=one, n_nodes=n_nodes, symmetric=False, name="Any"
    )
    assert list(read_design(spelt, {}).scenarios) == [
        "mean_field n_nodes=12 lam=0.5 beta=0.5 p=0.5 r_plus=1.0"
    ]


def test_methods_that_share_a_name_are_labelled_by_their_options():
    design = read_design(build_study("moments", {"name": "moments", "delta": "log"}), {})
    assert list(design.methods) == ["moments", "moments (delta=log)"]


@pytest.mark.parametrize("spec", METHODS.values(), ids=METHODS)
def test_options_read_from_the_source_are_those_of_the_function(spec):
    def describe(function):  # the type of a node mask stays a forward reference
        options = list_options(function)
        return [option._replace(types=()) if option.metadata.is_node_mask else option for option in options]

    function = resolve(spec.function)
    assert describe(spec.function) == describe(function)
    _, *names = inspect.signature(function).parameters
    python_only = {"seed", "progress", "covariates"}  # arrays have no spelling in a study file
    assert set(names) - python_only == {option.name for option in list_options(function)}


def test_study_defaults_are_the_released_ones():
    study = build_study("fit_mean_field", "fit_bar", methods=["fit_mean_field", "fit_bar"])
    mean_field, bar = (method.options for method in read_design(study, {}).methods.values())
    shared = {"draws": 1000, "chains": 4, "priors": None, "checks": False}
    from_scenario = dict.fromkeys(["r_plus", "n_population", "symmetric"])
    assert mean_field == shared | from_scenario | {"assumptions": "paper", "likelihood": "auto"}
    assert bar == shared | {"prior": "erdos_renyi", "signed": False, "thin": None}


def test_the_bundled_studies_are_valid_and_in_the_wheel():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    included = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert {"demo", "headline", "calibration", "mean-field-paper", "bar-paper"} <= set(find_bundled_studies())
    for name in find_bundled_studies():
        assert read_design(name, {}).source == name
        assert included[f"comparisons/{name}/study.toml"] == f"bayesbar/comparisons/{name}/study.toml"


def test_too_many_fits_are_refused_without_enumerating_them(monkeypatch):
    monkeypatch.setattr("bayesbar.studies.design.study_file.Design.iterate_block_cells", None)
    methods = [{"name": "moments", "delta": delta} for delta in range(1, 3001)]
    with pytest.raises(bb.InputError, match="has 720,000,000 fits"):
        bb.compare(build_study(*methods, n_steps=list(range(2, 60_002))))
    with pytest.raises(bb.InputError, match="n_steps has more values"):
        bb.compare(build_study("moments", n_steps=range(2, 10**9)))
