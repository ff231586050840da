"""Lists in a method's options."""

from typing import Literal

import pytest
from studies.examples import build_study

import bayesbar as bb
from bayesbar.studies.design.study_file import read_design


def estimate_density(
    data,
    plain=None,
    count=1,
    lags=(1, 2),
    kind: Literal["a", "b"] | None = None,
    quoted: "int | None" = None,  # noqa: UP037
    either: int | list[int] = 1,
):
    return 0.5


def parse_options(**options):
    design = read_design(build_study({"name": "mine", **options}), {"mine": estimate_density})
    return [method.options for method in design.methods.values()]


def test_a_built_in_methods_lists_are_crossed_and_labelled():
    table = {"name": "moments", "label": "M", "delta": [1, "log"], "r_plus": [0.5, 0.7], "bootstrap": 20}
    design = read_design(build_study(table, methods=["M"]), {})
    expected = [f"M (delta={delta}, r_plus={r_plus})" for delta in (1, "log") for r_plus in (0.5, 0.7)]
    assert list(design.methods) == design.blocks[0].methods == expected
    separate = {"name": "moments", "delta": "log", "r_plus": 0.5, "bootstrap": 20}
    assert (
        design.methods[expected[2]].options
        == read_design(build_study(separate), {}).methods["moments"].options
    )


@pytest.mark.parametrize("key", ["count", "kind", "quoted", "draws"])
def test_a_list_for_a_scalar_parameter_is_crossed(key):
    assert parse_options(**{key: [10, 20]}) == [{key: 10}, {key: 20}]


@pytest.mark.parametrize("key", ["plain", "lags", "either"])
def test_a_list_for_any_other_parameter_is_one_value(key):
    assert parse_options(**{key: [10, 20]}) == [{key: [10, 20]}]


def test_either_meaning_can_be_forced():
    assert parse_options(lags={"each": [[1], [1, 2]]}) == [{"lags": [1]}, {"lags": [1, 2]}]
    assert parse_options(count=[[1, 2]]) == [{"count": [1, 2]}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta": []}, "empty list"),
        ({"delta": [1, 0]}, "delta = 0 is not valid"),
        ({"delta": range(1, 101), "bootstrap": range(20, 120)}, "10,000 methods"),
    ],
)
def test_an_invalid_list_is_refused(options, message):
    with pytest.raises(bb.InputError, match=message):
        read_design(build_study({"name": "moments", **options}), {})
