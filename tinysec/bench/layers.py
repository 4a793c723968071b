"""Divide an inference's cycles among the export's layers.

An instruction belongs to the innermost layer's function that it was compiled from, which the
debugging information tells even after inlining. Any other function counts for its caller.
"""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from elftools.elf.elffile import ELFFile

from tinysec.bench.result import LayerCost
from tinysec.ir.bundle import Layer, Manifest
from tinysec.run.elf import Elf
from tinysec.timing.profile import Profile

_OTHER = Layer("other", "calls and checks between the layers", ())


def layers_by_address(manifest: Manifest, elf: Elf) -> dict[int, str]:
    owners = {entry.name: _OTHER.name for entry in manifest.interface.entry_points}
    owners |= {function: layer.name for layer in manifest.layers for function in layer.functions}
    inlined, found = _inlined(elf), dict[int, str]()
    for symbol in (symbol for symbol in elf.symbols if symbol.is_function):
        own = owners.get(symbol.name.partition(".")[0])  # gcc's clones have suffixes
        parts = [(owners[f], code) for f, code in inlined.get(symbol.address, ()) if f in owners]
        if own or parts:
            whole = range(symbol.address, symbol.address + symbol.size)
            for layer, code in [(own or _OTHER.name, whole), *parts]:
                found |= dict.fromkeys(code[::2], layer)
    return found


def layer_costs(manifest: Manifest, profile: Profile) -> list[LayerCost]:
    return [
        LayerCost(
            **{field: round(value, 2) for field, value in asdict(cost).items()},
            name=layer.name,
            description=layer.description,
            macs=layer.macs,
        )
        for layer in (*manifest.layers, _OTHER)
        if (cost := profile.scopes.get(layer.name)) and cost.instructions
    ]


def _inlined(elf: Elf) -> dict[int, list[tuple[str, range]]]:
    """By a function's address, those inlined in it and their code, outermost first. DWARF 4."""

    def within(parent: Any) -> Iterator[tuple[str, range]]:
        for entry in parent.iter_children():
            if entry.tag == "DW_TAG_inlined_subroutine":
                origin = entry.get_DIE_from_attribute("DW_AT_abstract_origin")
                name = origin.attributes["DW_AT_name"].value.decode()
                values = {key: attribute.value for key, attribute in entry.attributes.items()}
                if "DW_AT_ranges" in values:
                    parts = dwarf.range_lists().get_range_list_at_offset(values["DW_AT_ranges"])
                    yield from ((name, range(p.begin_offset, p.end_offset)) for p in parts)
                elif start := values.get("DW_AT_low_pc"):
                    yield name, range(start, start + values["DW_AT_high_pc"])
            yield from within(entry)

    with elf.path.open("rb") as file:
        dwarf: Any = ELFFile(file).get_dwarf_info()
        return {
            start.value & ~1: list(within(function))
            for unit in (dwarf.iter_CUs() if dwarf.has_debug_info else ())
            for function in unit.get_top_DIE().iter_children()
            if unit["version"] == 4 and (start := function.attributes.get("DW_AT_low_pc"))
        }
