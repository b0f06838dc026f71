/* Makes the symbol table writable, so that entry.c can withdraw functions that the process does not have. */
SECTIONS
{
    .dynsym : { *(.dynsym) }
}
INSERT AFTER .data;
