"""Self-contained HTML pages. Whatever a template is given stays text."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

import pointwright
from pointwright.io.atomic import replacing
from pointwright.report.scene import Scene
from pointwright.report.viewer import viewer_data


def write_page(template: str, scene: Scene, path: Path, **values: object) -> None:
    """Fill in one of the templates in `pages`, whose viewer shows the scene."""
    pages = Environment(
        loader=PackageLoader("pointwright.report", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shared = {"scene": scene, "data": viewer_data(scene), "version": pointwright.__version__}
    text = pages.get_template(template).render(values | shared)
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", errors="replace")
