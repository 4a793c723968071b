/* Vectors and code at 0, and the rest in RAM that both boards have at 0x20000000. */
stack_top = 0x20080000;
SECTIONS {
    .text 0 : { KEEP(*(.vectors)) *(.text*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .rodata 0x20000000 : { *(.rodata*) }
    .got : { got_start = .; *(.got.plt) *(.got) }
    .data : { *(.data*) }
    .bss : { *(.bss* COMMON) }
    /DISCARD/ : { *(.init_array* .fini_array*) } /* only coverage has any, to write its files */
}
