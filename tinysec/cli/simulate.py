import click

from tinysec.cli import simulate_geo, simulate_sparta

command = click.Group(
    "simulate",
    [simulate_geo.command, simulate_sparta.command],
    help="Write simulated, labelled data.",
)
