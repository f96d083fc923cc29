"""Sphinx's settings. build_site.py gathers the sources that they apply to."""

from importlib.metadata import version as installed_version

project = html_title = "Shoal"
release = installed_version("shoal")
root_doc = "README"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# Headings get the anchors that GitHub gives them.
myst_heading_anchors = 6
# Flags such as --memory must keep their two hyphens.
smartquotes = False

default_role = "literal"
# The module of a class such as `Grouping` is private, and the indexes say where the others are.
add_module_names = False
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
napoleon_google_docstring = False
napoleon_use_ivar = True
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_copy_source = False
html_show_copyright = False


def _hide_internal_constructor(app, what, name, documented, options, signature, returned):
    """Users never make a `Vertex` or a `Future` themselves, so its docstring lists no parameters."""
    if what == "class" and signature and "Parameters\n" not in (documented.__doc__ or ""):
        return "", None
    return None


def setup(app):
    app.connect("autodoc-process-signature", _hide_internal_constructor)
