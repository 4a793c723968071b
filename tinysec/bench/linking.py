"""An export, compiled and placed for the bench, and its size."""

from tinysec.bench.harness import QemuProgram
from tinysec.ir.bundle import Bundle, Manifest
from tinysec.run.image.layout import ImageLayout, lay_out
from tinysec.run.image.model import compile_bundle, heat_of
from tinysec.support.options import Options
from tinysec.targets.boards import Board, load_board


def link_export(bundle: Bundle, options: Options, board: Board | None = None) -> QemuProgram:
    model_object = compile_bundle(bundle, options)
    board = board or load_board(options.board)
    layout = lay_out(model_object, heat_of(bundle.manifest), board, options, options.placement)
    return QemuProgram(model_object, layout)


def flash_bytes(layout: ImageLayout, manifest: Manifest) -> int:
    """Without the self-test, and the constants that only it and the probabilities read."""
    unread = {symbol for symbol, heat in heat_of(manifest).items() if not heat}
    spare = (s for s in layout.sections if not unread.isdisjoint(s.name.split(".")[2:]))
    return layout.flash_bytes - sum(section.size for section in spare)
