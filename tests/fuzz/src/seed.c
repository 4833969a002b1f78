// A library of a few kilobytes with a little of everything that the ELF reader looks at.
int imported(int);

static inline __attribute__((always_inline)) int inlined(int n) { return imported(n) * 3; }
__attribute__((noinline)) static int hidden(int n) { return inlined(n) + inlined(n + 1); }

int exported(int n) {
  _Alignas(64) volatile char aligned[n];
  return hidden(aligned[0]) + 1;
}

#ifdef GO
// Go 1.20's tables, which say that `hidden` is `main.f`, with `main.inlined` in it.
static const struct {
  unsigned magic;
  unsigned char sizes[4];
  unsigned long counts[3], offsets[5];
  char names[24];
  unsigned units[2];
  char files[8];
  unsigned char tables[8];
  unsigned index[4], entry[18];
} table = {
    0xfffffff1, {0, 0, 1, 8}, {1, 1}, {72, 96, 104, 112, 120},
    "\0main.f\0main.inlined", {0}, "main.go",
    // The value 0 for 32 bytes; and -1 for 4 bytes, then 0 for 28.
    {0, 2, 32, 0, 4, 2, 28, 0},
    {0, 16, 32}, {0, 1, 0, 0, 1, 1, 1, 3, 0, 0, 4 << 24, 0, 0, 3, -1, -1, -1, 0},
};
static const unsigned calls[4] = {0, 8, 0, 0};
__attribute__((section(".noptrdata"), used)) static const void *module[48] = {
    &table, table.names, [13] = table.index, (void *)88, [22] = hidden, [40] = calls,
};
#endif
