// For LD_PRELOAD: refuses inherited counters that are read at samples, as Linux did before 6.12.
// With -DBEFORE_6_0 it refuses to count lost records too.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>

long syscall(long number, ...) {
  long word[6];
  va_list words;
  va_start(words, number);
  for (int i = 0; i < 6; i++) word[i] = va_arg(words, long);
  va_end(words);
  const struct perf_event_attr *attr = (void *)word[0];
  if (number == SYS_perf_event_open && attr->inherit && (attr->sample_type & PERF_SAMPLE_READ))
    return errno = EINVAL, -1;
#ifdef BEFORE_6_0
  if (number == SYS_perf_event_open && attr->read_format >> 4) return errno = EINVAL, -1;
#endif
  long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  return real(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}
