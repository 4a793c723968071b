"""pip's settings, from the places that its manual lists under "Configuration"."""

import configparser
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from tinysec.support.errors import TinysecError

_FILE = "pip.ini" if sys.platform == "win32" else "pip.conf"
_SECTIONS = ("global", "install", "download")  # a later one wins
_ALIASES = {"pypi-url": "index-url", "default-timeout": "timeout"}


def settings() -> dict[str, str]:
    """Values by option name, such as "index-url"."""
    sections: dict[str, dict[str, str]] = {name: {} for name in _SECTIONS}
    for path in _files():
        parser = configparser.RawConfigParser()
        try:
            parser.read(path, encoding="locale")
        except (configparser.Error, UnicodeError) as error:
            # The parser's message quotes the line, which may hold a password.
            raise TinysecError(f"pip's configuration in {path} is malformed. Mend it.") from error
        for name in sections.keys() & parser.sections():
            sections[name] |= _by_option(parser.items(name))
    variables = _by_option((k[4:], v) for k, v in os.environ.items() if k.startswith("PIP_"))
    layers = (*sections.values(), variables)
    return {option: value for layer in layers for option, value in layer.items() if value}


def is_on(value: str) -> bool:
    return value.lower() in ("1", "y", "yes", "t", "true", "on")


def _by_option(items: Iterable[tuple[str, str]]) -> dict[str, str]:
    named = {key.lower().replace("_", "-").removeprefix("--"): value for key, value in items}
    return {_ALIASES.get(option, option): value for option, value in named.items()}


def _files() -> list[Path]:
    """A later one wins."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    folders = platformdirs.PlatformDirs("pip", appauthor=False, roaming=True, multipath=True)
    system, user = folders.site_config_dir.split(os.pathsep), folders.user_config_path
    if sys.platform == "darwin":
        user = user if user.is_dir() else Path.home() / ".config" / "pip"
    elif sys.platform != "win32":
        system.append("/etc")
    legacy = Path.home() / ("pip" if sys.platform == "win32" else ".pip")
    personal = [] if named and Path(named).exists() else [legacy, user]
    found = [folder / _FILE for folder in (*map(Path, system), *personal, Path(sys.prefix))]
    return [*found, Path(named)] if named else found
