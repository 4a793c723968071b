"""The command line. Each command is the ``command`` of its own module, imported only when run."""

from importlib import import_module
from typing import Any

import click

from tinysec import __version__
from tinysec.support.errors import TinysecError
from tinysec.support.signals import unwinding

# Name to summary. The module is tinysec.cli.NAME.
_COMMANDS = {
    "demo": "Train, export and bench four models on built-in data.",
    "doctor": "Show which tools are found, and how to install the rest.",
    "export": "Compile a model or detector to C sources.",
    "bench": "Run an export on an emulated Cortex-M7: answers, cycles, memory.",
    "suite": "Run the whole benchmark against the other tools.",
    "cycles": "Model the cycles of a function in any Cortex-M7 program.",
    "build": "Build the firmware image for a board.",
    "flash": "Program a board, and run the self-test.",
    "validate": "Stream rows to running firmware, and compare its answers.",
    "probe": "Measure a board's unknown timing parameters.",
    "train": "Fit a scikit-learn pipeline to a labelled table.",
    "detector": "Calibrate or run the adaptive-threshold jamming detector.",
    "detect": "Give verdicts over time for an IQ recording.",
    "simulate": "Write simulated, labelled data.",
    "study": "Reproduce a published study.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"tinysec.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with unwinding():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone
        except (TinysecError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="tinysec")
def main() -> None:
    """Compile scikit-learn models to fixed-point C for the Cortex-M7."""
