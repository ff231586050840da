import numpy as np
import pytest

import bayesbar as bb
from bayesbar.support.errors import (
    InputError,
    format_names,
    validate_boolean,
    validate_choice,
    validate_fraction,
    validate_integer,
)
from bayesbar.support.randomness import (
    compute_word_threshold,
    create_generator,
    derive_stream_key,
    fill_random_words,
    generate_random_word,
    resolve_seed,
)
from bayesbar.support.resources import limit_blas_threads


@pytest.mark.parametrize("value", [10_000, 1e4, np.int32(10_000), np.float32(1e4)])
def test_integers_may_have_any_numeric_type(value):
    number = validate_integer("n", value)
    assert number == 10_000 and type(number) is int


@pytest.mark.parametrize("value", [1.5, "3", None, True, np.True_, np.nan, np.inf, [2], 0, -1, 11, 10**400])
def test_other_values_are_refused_by_name(value):
    with pytest.raises(InputError, match="n_things must be"):
        validate_integer("n_things", value, maximum=10)


@pytest.mark.parametrize("value", [-0.1, 1.1, np.nan, "0.5", None, True, [0.5]])
def test_fractions_lie_between_0_and_1(value):
    with pytest.raises(InputError, match="p must be a number between 0 and 1"):
        validate_fraction("p", value)


@pytest.mark.parametrize("end", [0, 1])
def test_only_strict_fractions_exclude_the_ends(end):
    assert validate_fraction("p", end) == end
    with pytest.raises(InputError, match="strictly"):
        validate_fraction("p", end, strict=True)


def test_text_is_not_a_flag():
    assert validate_boolean("symmetric", np.True_) is True
    for value in "no", None, [True]:
        with pytest.raises(InputError, match="True or False"):
            validate_boolean("symmetric", value)


def test_a_misspelt_choice_gets_a_suggestion():
    with pytest.raises(InputError, match=r"Did you mean 'spectral'.*aggregated, spectral"):
        validate_choice("method", "spectrl", ["aggregated", "spectral"])


def test_long_name_lists_are_truncated():
    assert format_names(range(2)) == "0, 1"
    assert format_names(range(2000), max_count=2) == "0, 1 and 1,998 more"


def test_random_words_are_splitmix64():
    state, mask = 1234567, 2**64 - 1
    for counter in range(1, 50):
        state = (state + 0x9E3779B97F4A7C15) & mask
        z = ((state ^ state >> 30) * 0xBF58476D1CE4E5B9) & mask
        z = ((z ^ z >> 27) * 0x94D049BB133111EB) & mask
        assert generate_random_word(np.uint64(1234567), counter) == z ^ z >> 31
    assert generate_random_word(np.uint64(1234567), 1) == 6457827717110365317


def test_words_drawn_together_are_those_drawn_singly():
    key, words = np.uint64(2**63 + 5), np.empty(37, np.uint64)
    fill_random_words(key, -40, 7, words)
    assert words.tolist() == [generate_random_word(key, -40 + 7 * k) for k in range(37)]


def test_each_seed_purpose_and_index_has_its_own_stream():
    uses = [(s, p, i) for s in (0, 1, 2**70) for p in ("graph", "raster") for i in (0, 1)]
    assert len({derive_stream_key(*use) for use in uses}) == len(uses)
    assert create_generator(1, "labels").random() == create_generator(1, "labels").random()


def test_missing_seeds_are_fresh_and_negative_ones_refused():
    assert resolve_seed(None) != resolve_seed(None)
    assert resolve_seed(0) == 0
    with pytest.raises(InputError, match="seed"):
        resolve_seed(-1)


def test_thresholds_are_exact_at_0_and_1():
    assert (compute_word_threshold(0), compute_word_threshold(0.25), compute_word_threshold(1)) == (
        0,
        2**30,
        2**32,
    )


def test_a_warning_points_at_the_callers_line():
    data = bb.simulate(bb.BAR.random(3, 2, seed=1), 200, seed=1)
    with pytest.warns(bb.FitWarning) as caught:
        limit_blas_threads()(bb.fit_bar)(data, draws=10, checks=False, seed=1, progress=False)
    assert {warning.filename for warning in caught if warning.category is bb.FitWarning} == {__file__}
