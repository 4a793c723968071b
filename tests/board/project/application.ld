/* With the regions and symbols that ST's tools generate. The test chooses the names. */
ENTRY(start)
MEMORY
{
  FLASH (rx) : ORIGIN = @flash@, LENGTH = 2048K
  DTCMRAM (xrw) : ORIGIN = 0x20000000, LENGTH = 128K
  @axi@ (xrw) : ORIGIN = 0x24000000, LENGTH = 512K
  ITCMRAM (xrw) : ORIGIN = 0x00000000, LENGTH = 64K
}
_estack = ORIGIN(@main@) + LENGTH(@main@);
_Min_Heap_Size = @heap@;
_Min_Stack_Size = 0x1000;
SECTIONS
{
  .isr_vector : { KEEP(*(.isr_vector)) } >FLASH
  .text : { *(.text*) *(.rodata*) } >FLASH
  .init_array : {
    __init_array_start = .; KEEP(*(.init_array*)) __init_array_end = .;
  } >FLASH
  .bss : { *(.bss*) . = ALIGN(4); _ebss = .; } >@main@
  ._user_heap_stack : {
    . = ALIGN(8); PROVIDE(_end = .); . += _Min_Heap_Size + _Min_Stack_Size;
  } >@main@
}
