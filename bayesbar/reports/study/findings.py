"""The few sentences that open a study's report, computed from its numbers."""

from collections.abc import Iterator

from bayesbar.reports.study import notes
from bayesbar.reports.study.notes import quote_name
from bayesbar.reports.study.ranking import Ranking
from bayesbar.reports.study.view import View, get_symbol, join_phrases
from bayesbar.support.rounding import format_significant, format_with_se

MAX_FINDINGS = 5
_MAX_NAMED_METHODS = 3


def list_findings(view: View, rankings: list[Ranking]) -> list[str]:
    """At most `MAX_FINDINGS` sentences, most important first. The page's sections have the rest."""
    compared = [ranking for ranking in rankings if ranking.rows["lower"].notna().any()]
    has_processes = len({ranking.process for ranking in rankings}) > 1
    sentences = [_describe_best_method(ranking, has_processes) for ranking in compared[:2]]
    sentences += [*_describe_exceptions(compared[:1]), *_describe_errors(view)]
    sentences += [*notes.describe_undercoverage(view), *notes.describe_rejected_calibration(view)]
    sentences += [*notes.describe_shrinkage(view)][:1] + [*notes.describe_coverage(view)][:1]
    return [*sentences, *notes.describe_labels(view)][:MAX_FINDINGS]


def _describe_best_method(ranking: Ranking, has_processes: bool) -> str:
    best, others = quote_name(ranking.rows["method"].iloc[0]), ranking.rows[ranking.rows["lower"].notna()]
    subject = f"For {get_symbol(ranking.parameter)}" + f" in the {ranking.process} scenarios" * has_processes
    if len(tied := others[others["lower"] <= 1]):
        names = join_phrases(map(quote_name, tied["method"]))
        return f"{subject}, {best} has the lowest error on average, but is not clearly better than {names}."
    nearest = others.iloc[0]
    rival = quote_name(nearest["method"]) + ", the next best," * (len(others) > 1)
    factor = format_significant(nearest["ratio"], 2 if nearest["ratio"] >= 1.5 else 3)
    return (
        f"{subject}, {best} has the lowest error on average, and that of {rival} is {factor} times as large."
    )


def _describe_exceptions(rankings: list[Ranking]) -> Iterator[str]:
    for ranking in rankings:
        if len(rows := ranking.rows[ranking.rows["better"] > 0]):
            counts = join_phrases(
                f"by {quote_name(row.method)} in {row.better:.0f} of {row.settings} settings"
                for row in rows.head(_MAX_NAMED_METHODS).itertuples()
            )
            yield (
                f"For {get_symbol(ranking.parameter)}, {quote_name(ranking.rows['method'].iloc[0])} is "
                f"clearly beaten {counts}."
            )


def _describe_errors(view: View) -> Iterator[str]:
    for family in sorted(view.families, key=lambda family: family.scenario.from_prior)[:1]:
        rows = family.along_steps[family.along_steps["n_steps"] == family.along_steps["n_steps"].max()]
        values = join_phrases(
            f"{format_with_se(row[view.error], row[f'{view.error}_se'])} for {quote_name(row['method'])}"
            for _, row in rows.nsmallest(_MAX_NAMED_METHODS, view.error).iterrows()
        )
        yield (
            f"The {view.format_error_label(family.parameter, False)} at {view.describe_cell(rows.iloc[0])} "
            f"is {values}."
        )
