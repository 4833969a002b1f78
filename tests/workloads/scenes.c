// scenes NAME SECONDS [ARGUMENT]: spends that much CPU time in a way that tests a profiler.
// Built with -shared, it is also the library that the `dlopen` scene loads. -DWORKER=name makes
// builds that differ only in the name of the function that does the work.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef WORKER
#define WORKER worker
#endif
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
// Work after a call keeps it from becoming a jump, which would take the caller off the stack.
#define STAY() __asm__ volatile("")
#define UNTIL_TIME_IS_UP for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)

static double seconds;
static const char *argument;

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static inline __attribute__((always_inline)) void churn(long rounds) {
  for (uint64_t state = 1; rounds--;) {
    state *= state + 3;
    __asm__ volatile("" : "+r"(state));
  }
}

APART void heavy(long rounds) { churn(rounds); }
APART void light(long rounds) { churn(rounds); }
APART void WORKER(double seconds) { UNTIL_TIME_IS_UP churn(2000000); }

APART void outer(void) {
  UNTIL_TIME_IS_UP heavy(9000000), light(3000000);
}

APART void work(void) {
  WORKER(seconds);
  STAY();
}

APART void touch(char *memory, long pages) {
  for (long page = 0; page < pages; page++) memory[page * getpagesize()] = 1, churn(5000);
}

APART void faults(void) {
  long pages = 20000, size = pages * getpagesize();
  char *memory = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, size, MADV_NOHUGEPAGE);
  work();
  touch(memory, pages);
  work();
}

APART void call_libc(void) {
  UNTIL_TIME_IS_UP for (int i = 0; i < 1000000; i++) if (labs(i) < 0) abort();
}

APART void read_clock(void) {
  struct timespec now;
  UNTIL_TIME_IS_UP for (int i = 0; i < 100000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

APART int compare(const void *a, const void *b) {
  work();
  return a != b;
}

// The alignment and the variable length give this frame the most involved of unwind rules.
APART void sort(void) {
  _Alignas(64) int pair[2] = {0};
  char spare[1 + (int)seconds];
  __asm__ volatile("" : : "r"(spare));
  qsort(pair, 2, sizeof *pair, compare);
  STAY();
}

APART void handler(int number) {
  work();
  STAY();
}

APART void interrupted(void) {
  signal(SIGUSR1, handler);
  raise(SIGUSR1);
  STAY();
}

APART void descend(int depth) {
  volatile char frame[1000] = {0};
  depth ? descend(depth - 1) : work();
  (void)frame[0];
}

APART void deep(void) { descend(atoi(argument)); }

APART void gap(void) {
  char untouched[24000];
  // The dynamic linker has been here.
  madvise((void *)((uintptr_t)untouched + 8192 & -4096), 4096, MADV_DONTNEED);
  work();
  STAY();
}

APART void huge(void) {
  char frame[100000];
  explicit_bzero(frame, sizeof frame);
  work();
  STAY();
}

// Starts the program `argument`, again and again. Built -static, its own addresses are that one's.
APART void launch(void) {
  for (int i = 0; i < 300; i++) {
    if (fork() == 0) execl(argument, argument, "none", "0", NULL), _exit(1);
    wait(0);
  }
}

APART void enter_kernel(void) {
  static char sink[1 << 20];
  FILE *zeros = fopen("/dev/zero", "r");
  UNTIL_TIME_IS_UP for (int i = 0; i < 50; i++) if (read(fileno(zeros), sink, sizeof sink) < 0) abort();
}

static void *brief(void *unused) {
  churn(150000);
  return 0;
}

APART void brief_threads(void) {
  pthread_t thread;
  for (int i = 0; i < 1000; i++) pthread_create(&thread, 0, brief, 0), pthread_join(thread, 0);
}

static void *named(void *name) {
  prctl(PR_SET_NAME, name);
  work();
  return 0;
}

APART void family(void) {
  pthread_t thread;
  if (fork() == 0) named("child"), _exit(0);
  pthread_create(&thread, 0, named, (void *)argument);
  pthread_join(thread, 0);
  wait(0);
}

// Runs the library's `work` and unloads it, so the next may get the same addresses.
APART void load(void) {
  for (char *path = strtok(strdup(argument), ","); path; path = strtok(0, ",")) {
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(double))dlsym(library, "enter"))(seconds);
    dlclose(library);
  }
}

APART void enter(double time) {
  WORKER(time);
  STAY();
}

// Generates a loop that keeps the frame pointer. Its name is written `early`, `late` or `never`;
// or early, in a file that is later `rewritten` with another.
APART void jit(void) {
#if defined(__x86_64__)
  static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
  static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif
  char *memory = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(memory, code, sizeof code);
  __builtin___clear_cache(memory, memory + sizeof code);
  char path[64];
  sprintf(path, "/tmp/perf-%d.map", getpid());
  puts(path);
  FILE *map = fopen(path, "w");
  if (strcmp(argument, "never")) fprintf(map, "%lx %zx generated loop\n", (long)memory, sizeof code);
  if (strcmp(argument, "late")) fflush(map);
  UNTIL_TIME_IS_UP((void (*)(long))memory)(5000000);
  if (strcmp(argument, "rewritten")) return;
  map = freopen(path, "w", map);
  fprintf(map, "%lx %zx the loop's successor\n", (long)memory, sizeof code);
  fflush(map);
  UNTIL_TIME_IS_UP((void (*)(long))memory)(5000000);
}

// Runs a shell command, which may do away with this program's file, and then works.
APART void after(void) {
  if (system(argument)) abort();
  work();
  STAY();
}

int main(int count, char **words) {
  static const struct {
    const char *name;
    void (*play)(void);
  } scenes[] = {
      {"shares", outer},   {"work", work},          {"faults", faults},         {"plt", call_libc},
      {"vdso", read_clock}, {"sort", sort},         {"signal", interrupted},    {"deep", deep},
      {"kernel", enter_kernel}, {"brief", brief_threads}, {"family", family},   {"dlopen", load},
      {"jit", jit},        {"after", after},        {"gap", gap},               {"huge", huge},
      {"launch", launch},
  };
  seconds = atof(words[2]);
  argument = words[3];
  for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
    if (!strcmp(words[1], scenes[i].name)) return scenes[i].play(), 0;
  return 2;
}
