"""Where the templates, firmware and board descriptions are, and where builds are cached."""

from functools import cache
from pathlib import Path
from typing import Any

lazy import jinja2
lazy import platformdirs

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "_assets" if (_PACKAGE / "_assets").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
FIRMWARE = _ROOT / "firmware"
BOARDS = _ROOT / "boards"


def cache_dir(*parts: str) -> Path:
    """A folder in the user's cache, made on demand."""
    folder = platformdirs.user_cache_path("tinysec").joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def publish(draft: Path, folder: Path) -> None:
    """Rename a finished folder into the cache, unless another process got there first."""
    try:
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        bytecode_cache=jinja2.FileSystemBytecodeCache(),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html", "html.j2"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, /, **context: Any) -> str:
    """Fill a file of ``templates/``. HTML templates escape every value."""
    return _environment().get_template(template).render(**context)
