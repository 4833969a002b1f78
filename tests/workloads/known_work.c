// Does a known amount of one thing: `known_work WORK AMOUNT [threads|children COUNT]`.
// With threads or children, the Nth (from 1) is named worker-N and does N times the amount, and
// the first thread does none. It then prints the CPU time of them all, in nanoseconds.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *work;
static long amount;

static void touch(long pages) {
  if (pages == 0) return;
  long size = sysconf(_SC_PAGESIZE);
  volatile char *memory =
      mmap(NULL, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
  for (long page = 0; page < pages; page++) memory[page * size] = 1;
}

static long long cpu_time(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void spin(long milliseconds) {
  long long end = cpu_time(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000LL;
  while (cpu_time(CLOCK_THREAD_CPUTIME_ID) < end)
    for (volatile int i = 0; i < 100000; i++) {}
}

// Touches `pages` on each of the first two CPUs that it may use, and prints their numbers.
static void wander(long pages) {
  cpu_set_t allowed, one;
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (int cpu = 0, visited = 0; cpu < CPU_SETSIZE && visited < 2; cpu++) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
    touch(pages);
    printf("%d\n", cpu);
    visited++;
  }
}

static void *touch_and_yield(void *pages) {
  for (long page = 0; page < (long)pages; page++) touch(1), sched_yield();
  return NULL;
}

static void stay_on_this_cpu(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
}

static void *call_getpgid(void *unused) {
  syscall(SYS_getpgid, 0);
  return unused;
}

// Runs `threads` one after another, each of which calls getpgid once.
static void churn(long threads) {
  stay_on_this_cpu();
  for (pthread_t thread; threads--; pthread_join(thread, NULL))
    pthread_create(&thread, NULL, call_getpgid, NULL);
}

// The first thread and another take turns on one CPU, and each touches `pages`.
static void take_turns(long pages) {
  stay_on_this_cpu();
  pthread_t other;
  pthread_create(&other, NULL, touch_and_yield, (void *)pages);
  touch_and_yield((void *)pages);
  pthread_join(other, NULL);
}

static void perform(long n) {
  if (!strcmp(work, "pages")) touch(n);
  else if (!strcmp(work, "spin")) spin(n);
  else if (!strcmp(work, "wander")) wander(n);
  else if (!strcmp(work, "churn")) churn(n);
  else if (!strcmp(work, "turns")) take_turns(n);
  else if (!strcmp(work, "getpgid")) while (n--) syscall(SYS_getpgid, 0);
  else if (!strcmp(work, "naps")) while (n--) usleep(1000);
  else if (!strcmp(work, "bursts")) for (int i = 0; i < 10; i++) touch(n / 10), usleep(20000);
  else if (!strcmp(work, "pages-on-cue")) getchar(), touch(n);
  else abort();
}

static void *worker(void *number) {
  char name[16];
  const char *stem = getenv("WORKER_NAME");
  snprintf(name, sizeof name, "%s-%d", stem ? stem : "worker", (int)(long)number);
  prctl(PR_SET_NAME, name);
  perform(amount * (long)number);
  return NULL;
}

int main(int argc, char **argv) {
  work = argv[1];
  amount = atol(argv[2]);
  long count = argc > 4 ? atol(argv[4]) : 0;
  if (getenv("WORKER_NAME")) {
    worker((void *)1);
  } else if (count == 0) {
    perform(amount);
  } else if (!strcmp(argv[3], "threads")) {
    pthread_t *threads = calloc(count, sizeof *threads);
    for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, worker, (void *)(i + 1));
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
  } else {
    for (long i = 0; i < count; i++)
      if (fork() == 0) worker((void *)(i + 1)), _exit(0);
    while (wait(NULL) > 0) {}
  }
  struct rusage children;
  getrusage(RUSAGE_CHILDREN, &children);
  long long microseconds = (children.ru_utime.tv_sec + children.ru_stime.tv_sec) * 1000000LL +
                           children.ru_utime.tv_usec + children.ru_stime.tv_usec;
  printf("%lld\n", cpu_time(CLOCK_PROCESS_CPUTIME_ID) + microseconds * 1000);
}
