// `report_work STEADY GROWS`: spends that many milliseconds of CPU time in each of two functions.
#include <stdlib.h>
#include <time.h>

static double milliseconds(void) {
  struct timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * 1e3 + used.tv_nsec / 1e6;
}

// The two differ in their step, so that the compiler does not merge them.
#define SPIN(name, step)                                       \
  __attribute__((noinline)) void name(double span) {           \
    for (double end = milliseconds() + span; milliseconds() < end;) \
      for (volatile int i = 0; i < 500000; i += step) {        \
      }                                                        \
  }

SPIN(steady, 1)
SPIN(grows, 2)

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  steady(atof(argv[1]));
  grows(atof(argv[2]));
  return 0;
}
