import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinysec.support.options import Options
from tinysec.targets.boards import load_board
from tinysec.targets.placement import DoesNotFit, Item, place, reserved, room

BOARD = load_board()
KIB = 1024


def placed(constants, code=(), workspace=KIB, row=64, **caps):
    return place(constants, code, BOARD, Options(**caps), workspace_bytes=workspace, row_bytes=row)


def test_the_hottest_go_to_the_fastest_memory():
    sizes = {
        "cold": (1, 0),
        "warm": (500, 0.5),
        "rest": (100, 0.4),
        "hot": (100, 2),
        "tiny": (1, 0.1),
    }
    constants = [Item(name, kib * KIB, heat) for name, (kib, heat) in sizes.items()]
    result = placed(constants, [Item("loop", 60 * KIB, 2), Item("helper", 8 * KIB)])
    assert result.constants == {
        "hot": "dtcm",
        "warm": "axi",
        "rest": "flash",
        "tiny": "dtcm",
        "cold": "flash",
    }
    assert result.code == {"loop": "itcm", "helper": "axi"}
    assert (result.workspace, result.row) == ("dtcm", "dtcm")
    assert result.used["flash"] == (702 + 68) * KIB


caps = st.none() | st.integers(0, 600 * KIB)
pieces = st.lists(st.tuples(st.integers(1, 40 * KIB), st.floats(0, 4)), max_size=24)


@given(pieces, pieces, st.integers(1, 100 * KIB), st.integers(1, 40 * KIB), caps, caps, caps)
def test_no_cap_or_memory_is_exceeded(constants, code, workspace, row, dtcm, itcm, axi):
    limits = {"dtcm": dtcm, "itcm": itcm, "axi": axi}
    constants, code = ([Item(str(i), *p) for i, p in enumerate(ps)] for ps in (constants, code))
    try:
        result = placed(constants, code, workspace, row, **limits)
    except DoesNotFit:
        assert max(dtcm, axi) < workspace + 8
        return
    for memory, cap in limits.items():
        assert cap is None or result.used[memory] <= cap
        taken = result.used[memory] + reserved(BOARD)[memory] + row * (result.row == memory)
        assert taken <= BOARD.memories[memory].size


@pytest.mark.parametrize("cap", [None, 4096])
def test_room_is_exactly_what_fits(cap):
    size = room(BOARD, Options(dtcm=cap), row_bytes=64).zero_wait
    assert placed([Item("a", size)], workspace=0, dtcm=cap).constants["a"] == "dtcm"
    assert placed([Item("a", size + 1)], workspace=0, dtcm=cap).constants["a"] == "axi"


def test_refusals_give_the_sizes():
    size = room(BOARD, Options()).flash
    assert placed([Item("a", size)]).constants["a"] == "flash"
    with pytest.raises(DoesNotFit, match=r"needs 2,097,160 bytes of flash.*has 2,097,152"):
        placed([Item("a", size + 1)])
    with pytest.raises(
        DoesNotFit, match=r"workspace needs 1,024 bytes.*8 of DTCM and 0.*--axi or --dtcm"
    ):
        placed([], dtcm=8, axi=0)
