// Succeeds if the kernel lets this user count their own user-mode time or, given an argument,
// everything on a CPU.
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int whole_cpu = argc > 1;
  struct perf_event_attr attr = {
      .type = PERF_TYPE_SOFTWARE,
      .size = PERF_ATTR_SIZE_VER0,
      .config = PERF_COUNT_SW_CPU_CLOCK,
      .exclude_kernel = !whole_cpu,
  };
  int pid = whole_cpu ? -1 : 0, cpu = whole_cpu ? sched_getcpu() : -1;
  return syscall(SYS_perf_event_open, &attr, pid, cpu, -1, 0) < 0;
}
