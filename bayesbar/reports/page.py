"""Self-contained HTML pages from the templates beside this file."""

from pathlib import Path

import jinja2

from bayesbar.io.storage import write_atomically

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bayesbar.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(template: str, output_directory: Path, *, title: str, **context: object) -> Path:
    """Render a template that extends `base.html` as `output_directory/report.html`. Return that path."""
    text = _TEMPLATES.get_template(template).render(title=title, **context)
    path = output_directory / "report.html"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return path
