"""The class that leads the vote, found with no branch."""

from collections.abc import Iterator

from tinysec.codegen.kernels.forest.tally import Tally
from tinysec.codegen.kernels.forest.votes import Votes


def word_of(tally: Tally, word: int) -> list[str]:
    total = f"$sum{word}"
    if not tally.listed:
        return [] if tally.in_registers else [f"ldr {total}, [sp, #{4 * word}]"]
    loads = [f"ldr {total}, [sp, #{8 * word + 4}]", f"ldr $even{word}, [sp, #{8 * word}]"]
    return [*loads, f"pkhtb {total}, {total}, $even{word}, asr #16"]


def leader(tally: Tally, lead: bool = True) -> Iterator[str]:
    """``$winner`` is the first class with the highest tally, ahead of the next by ``$lead``."""
    votes = tally.votes
    if votes.rows.in_bytes:
        yield from _leader_of_bytes(votes)
        return
    yield from word_of(tally, 0)
    if votes.class_words == 1:
        yield from ("uxth $lead, $sum0", "mov $winner, #0", "subs $lead, $lead, $sum0, lsr #16")
        yield from ["it lt; movlt $winner, #1", "it lt; rsblt $lead, $lead, #0"][: 1 + lead]
        return
    # Even and odd classes are ranked apart, in the halves of each word. A class is named by
    # its complement, so that the highest of tally and name together is the winner.
    yield from ("mvn $names, #0x10000", "mov $best_names, $names", "mvn $ones, #0")
    for word in range(1, votes.class_words):
        rise, lower = f"$rise{word}", f"$lower{word}" if word > 1 else "$second"
        pair = f"$sum{word}"
        yield from (*word_of(tally, word), "sub $names, $names, #0x00020002")
        if 2 * word + 1 == votes.classes and votes.counts_mixed:
            yield from (f"lsr $count, {pair}, #16", f"uxth $last_class, {pair}")
            pair = "$last_class"
        so_far = "$first" if word > 1 else "$sum0"
        yield from (f"uqsub16 {rise}, {pair}, {so_far}", f"add $first, {so_far}, {rise}")
        yield from [f"sub {lower}, {pair}, {rise}"] * lead
        yield from (f"uadd16 {rise}, {rise}, $ones", "sel $best_names, $names, $best_names")
        if lead and word > 1:
            yield from (f"uqsub16 {lower}, {lower}, $second", f"add $second, $second, {lower}")
    yield "pkhbt $best, $best_names, $first, lsl #16"
    yield "pkhtb $odd, $first, $best_names, asr #16"
    yield from ["eor $rival, $best, $odd"] * lead
    yield from ("cmp $best, $odd", "it lo; movlo $best, $odd")
    yield from ("mvn $name, $best", "uxth $winner, $name")
    if lead:
        yield from ("lsl $third, $second, #16", "cmp $second, $third")
        yield from ("it lo; movlo $second, $third", "eor $rival, $rival, $best")
        yield from ("cmp $rival, $second", "it lo; movlo $rival, $second")
        yield from ("lsr $top, $best, #16", "sub $lead, $top, $rival, lsr #16")


def _leader_of_bytes(votes: Votes) -> Iterator[str]:
    """With four rankings that end as two, and then as one."""
    yield from ("ldr $first, [sp, #0]", "movw $names, #0xFEFF", "movt $names, #0xFCFD")
    yield from ("mov $best_names, $names", "mvn $ones, #0", "mov $second, #0")
    for word in range(1, votes.rows.words):
        four, rise, lower = f"$sum{word}", f"$rise{word}", f"$lower{word}"
        yield from (f"ldr {four}, [sp, #{4 * word}]", "sub $names, $names, #0x04040404")
        if votes.form == "sifted" and (classes := votes.classes - 4 * word) < 4:
            yield f"ubfx {four}, {four}, #0, #{8 * classes}"  # blank and mixed leaves count beyond
        yield from (f"uqsub8 {rise}, {four}, $first", f"add $first, $first, {rise}")
        yield from (f"sub {lower}, {four}, {rise}", f"uqsub8 {lower}, {lower}, $second")
        yield from (f"uadd8 {rise}, {rise}, $ones", "sel $best_names, $names, $best_names")
        yield f"add $second, $second, {lower}"
    yield from ("uxtb16 $even, $first", "uxtb16 $best, $best_names")
    yield from ("orr $best, $best, $even, lsl #8", "and $odd, $first, #0xFF00FF00")
    yield from ("uxtab16 $odd, $odd, $best_names, ror #8", "uqsub16 $rise, $odd, $best")
    yield from ("add $best, $best, $rise", "sub $rival, $odd, $rise")
    yield from ("lsl $third, $second, #8", "uqsub8 $third, $third, $second")
    yield from ("add $second, $second, $third", "uqsub8 $rival, $rival, $second")
    yield from ("add $second, $second, $rival", "lsl $low, $best, #16", "cmp $best, $low")
    yield from ("mov $loser, $low", "itt lo; movlo $loser, $best; movlo $best, $low")
    yield from (
        "lsl $fourth, $second, #16",
        "cmp $second, $fourth",
        "it lo; movlo $second, $fourth",
    )
    yield from ("cmp $second, $loser", "it lo; movlo $second, $loser", "mvn $name, $best")
    yield from ("ubfx $winner, $name, #16, #8", "lsr $top, $best, #24")
    yield "sub $lead, $top, $second, lsr #24"
