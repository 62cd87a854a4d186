"""Self-contained HTML pages. Whatever a template is given stays text."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pointwright.io.atomic import replacing


def write_page(template: str, path: Path, **values: object) -> None:
    """Fill in one of the templates in `pages`."""
    pages = Environment(
        loader=PackageLoader("pointwright.report", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = pages.get_template(template).render(values)
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", errors="replace")
