"""Program a board, and see its firmware pass the self-test."""

from typing import Any

from tinysec.run import link, probe
from tinysec.run.image.firmware import Firmware
from tinysec.run.protocol import Identity
from tinysec.run.session import connected
from tinysec.support import progress
from tinysec.support.errors import TinysecError


def flash(firmware: Firmware, chosen_probe: Any, port: str | None = None) -> tuple[str, Identity]:
    """Gives the port, by default the probe's own. ``chosen_probe`` is from ``probe.choose``."""
    probe.program(chosen_probe, firmware.binary, firmware.board)
    try:
        port = port or _port_of(chosen_probe.unique_id)
        with progress.working("Running the self-test"), connected(port, firmware.board) as board:
            if board.identity.build_id != firmware.build_id:
                raise TinysecError(
                    f"{port} leads to other firmware. Name this board's port with --port."
                )
            identity = board.self_test()
            board.require_self_test()
    except TinysecError as error:
        raise TinysecError(f"The image was programmed and read back. {error}") from error
    return port, identity


def _port_of(probe_id: str) -> str:
    ports = [
        p.device for p in link.serial_ports() if (p.serial_number or "").upper() == probe_id.upper()
    ]
    if not ports:
        raise TinysecError("The probe has no serial port for the self-test. Name one with --port.")
    return str(min(ports))
