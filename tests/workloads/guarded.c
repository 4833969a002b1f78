// `guarded open|undumpable`: says "ready", then stays busy in the kernel and out of it, with a
// secret on its stack.
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
  volatile char secret[] = "top secret";
  if (!strcmp(argv[1], "undumpable")) prctl(PR_SET_DUMPABLE, 0);
  puts("ready");
  fflush(stdout);
  while (secret[0]) syscall(SYS_getppid);
}
