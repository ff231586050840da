"""The options that several BAR methods share."""

from typing import Annotated, Literal

from bayesbar.support.options import Option

# A study's default is False, the paper's model, so that a result does not depend on a preliminary test.
SignedOption = Annotated[
    bool | Literal["auto"],
    Option("allow negative weights", study_default=False, default_help="if the data show some"),
]
