/* Each program repeats, r0 times, a body whose cost turns on one unknown of the timing model.
 * Their order is that of PROGRAMS in tinysec/bench/calibrate.py. */
    .syntax unified
    .thumb

/* Eight times the data cache, so that a pass finds nothing of the pass before. */
#define SPAN 0x20000
#define LINE 32

    .section .tinysec_flash, "a"
    .balign LINE
flash_lines:
    .space SPAN

    .section .tinysec_axi, "aw"
    .balign LINE
axi_lines:
    .space SPAN

    .section .rodata.probes_programs, "a"
    .balign 4
    .global probes_programs
probes_programs:

/* r1 points to a word in DTCM that holds its own address. r2 to r7 are free. */
.macro program name
    .section .rodata.probes_programs, "a"
    .word \name
    .section .tinysec_itcm, "ax"
    .balign 8
    .thumb_func
\name:
    push {r0, r4-r7, lr}
    mov r1, sp
    str r1, [r1]
    movs r2, #1
    .balign 8
8:
.endm

.macro end
    subs.w r0, r0, #1
    bne.w 8b
    pop {r0, r4-r7, pc}
    .ltorg
.endm

/* A loop with r3 at each group of lines in turn. */
.macro lines memory
    ldr.w r3, =\memory
    add.w r4, r3, #SPAN
7:
.endm

.macro next count
    add.w r3, r3, #\count * LINE
    cmp.w r3, r4
    bne.w 7b
.endm

.macro line_fill memory
    program \memory\()_fill
    lines \memory
    ldr.w r5, [r3]
    ldr.w r6, [r3, #LINE - 4]
    next 1
    end
.endm

/* The second line comes as soon after the first as the memory allows. */
.macro line_interval memory
    program \memory\()_pair
    lines \memory
    pld [r3]
    pld [r3, #LINE]
    ldr.w r6, [r3, #2 * LINE - 4]
    next 2
    end
.endm

.macro branches count
    program branches_\count
    .rept \count - 1
    b.w 1f
    nop.w
1:
    .endr
    end
.endm

    program pointer_chase
    .rept 8
    ldr.w r1, [r1]
    .endr
    end

    program store_then_load
    .rept 8
    str.w r2, [r1]
    ldr.w r2, [r1]
    .endr
    end

    program barrier
    isb
    end

    program same_target
    adr.w r3, 1f + 1
    bx r3
    .balign 8
1:  end

    program two_targets
    adr.w r3, 1f + 1
    and.w r4, r0, #1
    add.w r3, r3, r4, lsl #3
    bx r3
    .balign 8
1:  nop.w
    nop.w
    end

/* In these two, no instruction waits for an operand, so only their pairing sets the pace. */
    program multiply_and_load
    .rept 16
    smlald r4, r5, r2, r2
    ldr.w r3, [r1]
    .endr
    end

    program move_and_add
    .rept 16
    vadd.f32 s2, s0, s1
    vmov r3, s3
    .endr
    end

/* The top bit of a xorshift generator, which no predictor can learn. */
    program random_branch
    eor.w r2, r2, r2, lsl #13
    eor.w r2, r2, r2, lsr #17
    eors.w r2, r2, r2, lsl #5
    bmi.w 1f
    nop.w
    nop.w
1:  end

    .irp count, 1024, 12, 24, 48, 96, 192, 384
    branches \count
    .endr

    line_fill axi_lines
    line_fill flash_lines
    line_interval axi_lines
    line_interval flash_lines

/* A PLD waits only if no fill buffer is free. The square roots after the burst let the fills end. */
    program preload_burst
    lines axi_lines
    .irp line, 0, 1, 2, 3
    pld [r3, #\line * LINE]
    .endr
    .rept 20
    vsqrt.f32 s0, s1
    .endr
    next 4
    end

    .section .rodata.probes_programs, "a"
programs_end:
    .global probes_count
probes_count:
    .word (programs_end - probes_programs) / 4
