/* One read-only executable image at address 0. The rewriter copies .text and the FDEs of .eh_frame. */
ENTRY(bolt_web_start)

SECTIONS {
  .text 0 : {
    KEEP(*(.text.bolt_web_entries))
    KEEP(*(.text.__xray_*))
    *(.text .text.*)
    *(.rodata .rodata.* .srodata .srodata.*)
    KEEP(*(.bolt_web_config))
  }
  .eh_frame : { *(.eh_frame) }
  .writable : { *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.* .got .got.*) }
  .rela.dyn : { *(.rela.dyn) }
  /DISCARD/ : { *(.comment .note.* .eh_frame_hdr .riscv.attributes) }
}

ASSERT(SIZEOF(.writable) == 0, "the runtime must have no writable data")
ASSERT(SIZEOF(.rela.dyn) == 0, "the runtime must have no relocations")
