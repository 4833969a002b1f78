// Linked with --gc-sections, this loses `unused`, whose debug information moves to address 0 and
// from there covers the rest of a small program.
static inline __attribute__((always_inline)) void ghost(void) { __asm__ volatile(".space 65536"); }
void unused(void) { ghost(); }
void kept(void) {}
