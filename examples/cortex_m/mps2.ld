/* The memory of Arm's MPS2 boards. For another board, change the two lines of MEMORY. There is no
   heap, so a program that allocates does not link. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 4M
}

STACK_SIZE = DEFINED(STACK_SIZE) ? STACK_SIZE : 16K;

ENTRY(reset)

SECTIONS {
    .text : {
        LONG(stack_end) /* The processor reads its first stack pointer here, */
        KEEP(*(.vectors)) /* and then the addresses of the handlers. */
        *(.text .text.*)
    } > FLASH

    .rodata : { *(.rodata .rodata.*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx .ARM.exidx.*) } > FLASH

    .init_array : ALIGN(4) {
        constructors_start = .;
        KEEP(*(SORT(.init_array.*) .init_array))
        constructors_end = .;
    } > FLASH

    /* It comes first, so that an overflow leaves RAM and overwrites no variable. */
    .stack (NOLOAD) : ALIGN(8) {
        stack_start = .;
        . += STACK_SIZE;
        stack_end = .;
    } > RAM

    .data : ALIGN(4) {
        data_start = .;
        *(.data .data.*)
        . = ALIGN(4);
        data_end = .;
    } > RAM AT > FLASH
    data_image = LOADADDR(.data);

    .bss (NOLOAD) : ALIGN(4) {
        bss_start = .;
        *(.bss .bss.* COMMON)
        . = ALIGN(4);
        bss_end = .;
    } > RAM
}
