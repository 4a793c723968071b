"""Branch-free argmax of the sums on the stack, with SIMD instructions.

``$winner`` is the first class with the highest sum, and ``$margin`` its lead over the runner-up.
Each SIMD lane keeps its highest sum, that sum's class, and its second highest; the lanes are then
merged. A class is held as its complement, so that of equal sums the lowest class compares highest.
"""

from collections.abc import Iterator

from tinysec.codegen.kernels.forest.leaves import LeafTables


def argmax_of_halves(leaves: LeafTables, with_margin: bool = True) -> Iterator[str]:
    yield from _load_pair(leaves, 0)
    if leaves.empty == 2:
        yield from ("uxth $margin, $sum0", "mov $winner, #0")
        yield from ("subs $margin, $margin, $sum0, lsr #16", "it lt; movlt $winner, #1")
        if with_margin:
            yield "it lt; rsblt $margin, $margin, #0"
        return
    yield from ("mvn $names, #0x10000", "mov $best_names, $names", "mvn $ones, #0")
    for word in range(1, leaves.empty // 2):
        pair, rise = f"$sum{word}", f"$rise{word}"
        so_far, lower = ("$first", f"$lower{word}") if word > 1 else ("$sum0", "$second")
        yield from (*_load_pair(leaves, word), "sub $names, $names, #0x00020002")
        yield from (f"uqsub16 {rise}, {pair}, {so_far}", f"add $first, {so_far}, {rise}")
        if with_margin:
            yield f"sub {lower}, {pair}, {rise}"
        yield from (f"uadd16 {rise}, {rise}, $ones", "sel $best_names, $names, $best_names")
        if with_margin and word > 1:
            yield from (f"uqsub16 {lower}, {lower}, $second", f"add $second, $second, {lower}")
    # Each lane's sum goes above its class in one word, and the two words are compared.
    yield "pkhbt $best, $best_names, $first, lsl #16"
    yield "pkhtb $odd, $first, $best_names, asr #16"
    if with_margin:
        yield "eor $rival, $best, $odd"
    yield from (*_keep_higher("$best", "$odd"), "mvn $name, $best", "uxth $winner, $name")
    if with_margin:
        yield from ("lsl $third, $second, #16", *_keep_higher("$second", "$third"))
        yield from ("eor $rival, $rival, $best", *_keep_higher("$rival", "$second"))
        yield from ("lsr $top, $best, #16", "sub $margin, $top, $rival, lsr #16")


def argmax_of_bytes(words: int) -> Iterator[str]:
    yield from ("ldr $first, [sp, #0]", "movw $names, #0xFEFF", "movt $names, #0xFCFD")
    yield from ("mov $best_names, $names", "mvn $ones, #0", "mov $second, #0")
    for word in range(1, words):
        four, rise, lower = f"$sum{word}", f"$rise{word}", f"$lower{word}"
        yield from (f"ldr {four}, [sp, #{4 * word}]", "sub $names, $names, #0x04040404")
        yield from (f"uqsub8 {rise}, {four}, $first", f"add $first, $first, {rise}")
        yield from (f"sub {lower}, {four}, {rise}", f"uqsub8 {lower}, {lower}, $second")
        yield from (f"uadd8 {rise}, {rise}, $ones", "sel $best_names, $names, $best_names")
        yield f"add $second, $second, {lower}"
    # Each lane's sum goes above its class in 16 bits, and the odd lanes merge into the even ones.
    yield from ("uxtb16 $even, $first", "uxtb16 $best, $best_names")
    yield from ("orr $best, $best, $even, lsl #8", "and $odd, $first, #0xFF00FF00")
    yield from ("uxtab16 $odd, $odd, $best_names, ror #8", "uqsub16 $rise, $odd, $best")
    yield from ("add $best, $best, $rise", "sub $rival, $odd, $rise")
    yield from ("lsl $third, $second, #8", "uqsub8 $third, $third, $second")
    yield from ("add $second, $second, $third", "uqsub8 $rival, $rival, $second")
    yield "add $second, $second, $rival"
    # The lower half merges into the upper one.
    yield from ("lsl $low, $best, #16", "cmp $best, $low", "mov $loser, $low")
    yield "itt lo; movlo $loser, $best; movlo $best, $low"
    yield from ("lsl $fourth, $second, #16", *_keep_higher("$second", "$fourth"))
    yield from (*_keep_higher("$second", "$loser"), "mvn $name, $best")
    yield from ("ubfx $winner, $name, #16, #8", "lsr $top, $best, #24")
    yield "sub $margin, $top, $second, lsr #24"


def _load_pair(leaves: LeafTables, word: int) -> list[str]:
    pair = f"$sum{word}"
    if leaves.form == "dense":
        return [f"ldr {pair}, [sp, #{4 * word}]"]
    loads = [f"ldr {pair}, [sp, #{8 * word + 4}]", f"ldr $even{word}, [sp, #{8 * word}]"]
    return [*loads, f"pkhtb {pair}, {pair}, $even{word}, asr #16"]


def _keep_higher(value: str, other: str) -> tuple[str, str]:
    return f"cmp {value}, {other}", f"it lo; movlo {value}, {other}"
