"""The level of the equal-tailed intervals in fits, studies and reports."""

LEVEL = 0.9
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
