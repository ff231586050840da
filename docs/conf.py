"""Sphinx configuration. The source directory is the repository, so links resolve as they do on GitHub."""

import logging

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.util.logging import getLogger
from sphinx.writers.html5 import HTML5Translator

logging.basicConfig()  # otherwise a dependency of the theme sets the root logger to INFO

project = html_title = "bayesbar"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/contents"
include_patterns = ["docs/*.md", "docs/*.rst", "models/*.ipynb"]
exclude_patterns = [".*", "out"]  # avoids traversing virtual environments and study outputs

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"  # `make notebooks` stores the outputs

default_role = "code"  # docstrings quote code with single backticks
add_module_names = False
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # the docstrings give the types, without the metadata of options
python_maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_math_renderer = "mathml"
html_static_path = html_css_files = ["site.css"]
html_extra_path = ["index.html"]  # redirects site/index.html to the first page
html_copy_source = html_show_copyright = False


def render_mathml(translator: HTML5Translator, node: nodes.Element) -> None:
    """Convert TeX to MathML, which browsers render without a script from another host."""
    is_block = isinstance(node, nodes.math_block)
    markup = convert(node.astext(), display="block" if is_block else "inline")
    if "\\" in markup:  # the converter passes unknown commands through
        getLogger(__name__).warning("Unsupported TeX command in %s", node.astext(), location=node)
    translator.body.append(f'<div class="equation">{markup}</div>' if is_block else markup)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (render_mathml, None), (render_mathml, None))
