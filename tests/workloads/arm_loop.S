// Runs exactly 2 * ROUNDS + 4 instructions in user mode. Build with -nostdlib -static -DROUNDS=N.
    .globl _start
_start:
    ldr x0, =ROUNDS
1:  subs x0, x0, 1
    b.ne 1b
    mov x0, 0
    mov x8, 94 // exit_group
    svc 0
