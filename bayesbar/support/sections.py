"""Checking one section of a study file, with a message that names the invalid key."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import pydantic

from bayesbar.support.errors import InputError, validate_choice, validate_integer


def build_integer_validator(minimum: int, maximum: int | None = None) -> pydantic.BeforeValidator:
    """A validator for an integer in [minimum, maximum], which may be written as 1e4."""
    return pydantic.BeforeValidator(
        lambda value, info: validate_integer(str(info.field_name), value, minimum, maximum)
    )


Fraction = Annotated[float, pydantic.Field(ge=0, le=1, strict=True)]
Positive = Annotated[float, pydantic.Field(gt=0, strict=True, allow_inf_nan=False)]
Flag = pydantic.StrictBool
Pairs = dict[str, tuple[Positive, Positive]]


class Section(pydantic.BaseModel, frozen=True):
    """A table of a study file."""

    @classmethod
    def parse_table(cls, values: object) -> Self:
        """Validate what a user wrote."""
        if not isinstance(values, Mapping):
            raise InputError(f"Expected a table of keys and values, not {values!r}.")
        for key, value in values.items():
            annotation = cls.model_fields[validate_choice("key", key, cls.model_fields)].annotation
            if get_origin(annotation) is Literal:
                validate_choice(key, value, get_args(annotation))
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            raise InputError(_format_validation_error(error, values)) from None

    def get_non_default_values(self) -> dict[str, Any]:
        """The values that differ from the defaults."""
        return self.model_dump(exclude_defaults=True)


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix the message of any InputError with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def _format_validation_error(error: pydantic.ValidationError, values: Mapping[str, object]) -> str:
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
        return str(cause)
    key = str(first["loc"][0])
    if key not in values:
        return f"The key {key!r} is missing. Add it."
    expected = dict.fromkeys(
        problem["msg"].removeprefix("Input should be ")
        for problem in error.errors()
        if problem["loc"][0] == key
    )
    return f"{key} = {values[key]!r} is not valid. Expected: {', or '.join(expected)}."
