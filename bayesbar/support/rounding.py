"""Numbers for display, rounded to what their error supports."""

import math

MISSING = "–"
_ROUNDING_ERROR = 1e-12  # beside an error or an interval, a smaller number is shown as 0


def format_significant(value: float, digits: int = 3) -> str:
    """`value` to `digits` significant digits. Integers of ordinary size are shown in full."""
    if not math.isfinite(value):
        return MISSING if math.isnan(value) else _replace_minus_sign(str(value).replace("inf", "∞"))
    if value == round(value) and abs(value) < 1e9:
        return _format_fixed(value, 0)
    if not 1e-5 <= abs(value) < 1e9:
        return _replace_minus_sign(f"{value:.{digits - 1}e}")
    return _format_fixed(value, _count_decimals(value, digits))


def format_rounded(value: float, error: float) -> str:
    """`value` to the second significant digit of its standard error."""
    if not _is_visible_error(value, error) or abs(value) >= 1e9:
        return format_significant(0 if abs(value) < _ROUNDING_ERROR else value)
    return _format_fixed(value, _count_decimals(error, 2))


def format_with_se(value: float, error: float) -> str:
    """For example "0.146 ± 0.012"."""
    if not _is_visible_error(value, error):
        return format_rounded(value, error)
    return f"{format_rounded(value, error)} ± {format_rounded(error, error)}"


def format_interval(lower: float, upper: float) -> str:
    """For example "0.41 to 0.58", with digits enough to show the width."""
    if math.isnan(lower) or math.isnan(upper):
        return MISSING
    return f"{format_rounded(lower, upper - lower)} to {format_rounded(upper, upper - lower)}"


def format_with_ci(value: float, lower: float, upper: float) -> str:
    """For example "0.50 (0.41 to 0.58)"."""
    if not (_is_visible_error(value, upper - lower) or upper - lower == math.inf):
        return format_rounded(value, upper - lower)
    return f"{format_rounded(value, upper - lower)} ({format_interval(lower, upper)})"


def format_with_log_ci(value: float, lower: float, upper: float) -> str:
    """As `format_with_ci`, for positive values whose bounds may differ by orders of magnitude."""
    middle, low, high = (
        format_rounded(number, min(upper - lower, number)) for number in (value, lower, upper)
    )
    return f"{middle} ({low} to {high})"


def _is_visible_error(value: float, error: float) -> bool:
    return math.isfinite(value) and math.isfinite(error) and error > max(1e-9 * abs(value), _ROUNDING_ERROR)


def _count_decimals(magnitude: float, digits: int) -> int:
    exponent = int(
        f"{magnitude:.{digits - 1}e}".partition("e")[2]
    )  # after rounding, so 0.0996 counts as 0.10
    return digits - 1 - exponent


def _format_fixed(value: float, decimals: int) -> str:
    return _replace_minus_sign(f"{round(value, decimals):z,.{max(decimals, 0)}f}")


def _replace_minus_sign(text: str) -> str:
    return f"−{text[1:]}" if text.startswith("-") else text
