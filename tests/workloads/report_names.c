// Spins in threads whose names would break out of a page, a CSV file, a folded stack or a terminal.
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>

static const char *NAMES[] = {"</script><b>", "=1+1;a,\"b\"\n 7", "\033[2J\377#"};

__attribute__((noinline)) void *spin(void *name) {
  pthread_setname_np(pthread_self(), name);
  struct timespec used;
  do {
    for (volatile int i = 0; i < 1000000; i++) {
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  } while (used.tv_sec == 0 && used.tv_nsec < 100000000);
  return 0;
}

int main(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, spin, (void *)NAMES[i]);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
}
