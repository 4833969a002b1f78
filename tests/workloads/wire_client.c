// A client of cpu-trace that is built from the documented bytes, and shares nothing with cpuperf.
//
//   wire_client SOCKET upstream EVENT  runs a session of upstream's protocol, and prints the count.
//                                      EVENT is an id such as 0x1001, or a name to resolve.
//   wire_client SOCKET faults PAGES    touches pages between two flushes, and prints the count. It
//                                      says "ready" first, and waits for its input to end.
//   wire_client SOCKET forever         says "ready", then counts and samples until it is killed.
//
// Every buffer that it gets, it tries to write, shrink and grow.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define CHECK(x) ((x) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #x), exit(1)))
#define WORDS(...) (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__})

static const uint64_t GET_PROPERTIES = 0x081aa89f0ac87173, INITIALIZE = 0x4a03bc2d8348c317,
                      TERMINATE = 0x0a591f0cfbb1a6f9, GET_ALLOCATION = 0x3b4bffd18849f074,
                      STAGE_CONFIG = 0x340032f97698973a, GET_CONFIG = 0x5da0a02d12fbfdd3,
                      GET_BUFFER_HANDLE = 0x1a49fd7f34915eff, START = 0x3c166469384c06f8,
                      STOP = 0x36a98bbc8ee7e3d2, RESOLVE = 0x6f890769fc906eb8,
                      STAGE = 0x765ec2b37b760f20, FLUSH = 0x16b79c2f94a142ea;
static const uint64_t PRESENT = -1, INLINE = 1ull << 48;
enum { PAGES = 16, BUFFER_BYTES = PAGES * 4096 };

static int channel, handle;
static uint64_t answer[8192], *const body = answer + 2;

// Returns the size of the answer, with its header.
static size_t call(uint64_t ordinal, const void *arguments, size_t size) {
  static uint32_t txid;
  static uint64_t request[128];
  request[0] = 0x0100000200000000 | ++txid;
  request[1] = ordinal;
  if (size) memcpy(request + 2, arguments, size);
  CHECK(send(channel, request, 16 + size, 0) == (ssize_t)(16 + size));

  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof handle)];
  struct iovec room = {answer, sizeof answer};
  struct msghdr message = {
      .msg_iov = &room, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  ssize_t received = recvmsg(channel, &message, 0);
  CHECK(received >= 16 && answer[0] == request[0] && answer[1] == ordinal);
  handle = -1;
  if (message.msg_controllen) memcpy(&handle, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof handle);
  return received;
}

static int succeeds(uint64_t ordinal, const void *arguments, size_t size) {
  return call(ordinal, arguments, size) == 32 && body[0] == 1 && body[1] == INLINE;
}

// Field `n`, of at most 4 bytes, of the table that a successful answer holds.
static uint32_t field(uint64_t n) {
  CHECK(body[0] == 1 && body[3] == PRESENT);
  return n <= body[2] ? (uint32_t)body[3 + n] : 0;
}

static uint64_t resolve(const char *name) {
  uint64_t length = strlen(name), padded = (length + 7) & ~7;
  uint64_t query[32] = {1, PRESENT, 16 + padded, length, PRESENT};
  memcpy(query + 5, name, length);
  call(RESOLVE, query, 40 + padded);
  return field(1);
}

// One buffer for each CPU that the machine could have.
static uint64_t allocation(void) {
  unsigned highest = 0;
  FILE *possible = fopen("/sys/devices/system/cpu/possible", "r");
  while (fscanf(possible, "%u%*c", &highest) == 1) {}
  fclose(possible);
  return (uint64_t)PAGES << 32 | (highest + 1);
}

static void check_read_only(int buffer) {
  CHECK(pwrite(buffer, "x", 1, 0) == -1);
  CHECK(ftruncate(buffer, 0) == -1 && ftruncate(buffer, 2 * BUFFER_BYTES) == -1);
  CHECK(fallocate(buffer, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4096) == -1);
  CHECK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, buffer, 0) == MAP_FAILED);
}

static char *map(uint64_t cpu) {
  CHECK(call(GET_BUFFER_HANDLE, WORDS(cpu)) == 24 && body[0] == 0xffffffff && handle >= 0);
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
  int reopened = open(path, O_RDWR);
  check_read_only(handle);
  if (reopened >= 0) check_read_only(reopened), close(reopened);
  char *buffer = mmap(NULL, BUFFER_BYTES, PROT_READ, MAP_SHARED, handle, 0);
  CHECK(buffer != MAP_FAILED && mprotect(buffer, 4096, PROT_READ | PROT_WRITE) == -1);
  close(handle);
  return buffer;
}

static uint64_t number(const char *at, size_t size) {
  uint64_t value = 0;
  memcpy(&value, at, size);
  return value;
}

// The sum of an event's counts (type 3) and readings (type 0x80).
static uint64_t total(const char *buffer, uint64_t version, uint64_t event) {
  CHECK(number(buffer, 2) == version);
  uint64_t sum = 0;
  for (const char *at = buffer + 24; at < buffer + number(buffer + 16, 8);) {
    uint64_t type = number(at, 1);
    CHECK(type == 1 || type == 3 || type >= 0x80);
    if (number(at + 2, 2) == event) sum += number(at + (type == 3 ? 4 : 20), 8);
    at += type >= 0x80 ? number(at + 4, 4) : 12;
  }
  return sum;
}

static void touch(long pages) {
  long size = sysconf(_SC_PAGESIZE);
  volatile char *memory =
      mmap(NULL, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
  for (long page = 0; page < pages; page++) memory[page * size] = 1;
  munmap((void *)memory, pages * size);
}

static void upstream(const char *name) {
  uint64_t event = name[0] == '0' ? strtoul(name, NULL, 16) : resolve(name), sum = 0;
  uint64_t buffers = allocation();
  uint32_t config[32][3] = {{event, 0, 0x3}};
  CHECK(call(GET_PROPERTIES, NULL, 0) == 48 && number((char *)body + 4, 2) == 32);
  CHECK(call(START, NULL, 0) == 32 && body[0] == 2 && body[1] == (INLINE | (uint32_t)-20));
  CHECK(succeeds(INITIALIZE, &buffers, 8));
  CHECK(call(GET_ALLOCATION, NULL, 0) == 32 && body[0] == PRESENT && body[1] == buffers);
  CHECK(call(GET_CONFIG, NULL, 0) == 24 && body[0] == 0);
  CHECK(succeeds(STAGE_CONFIG, config, sizeof config));
  CHECK(call(GET_CONFIG, NULL, 0) == 408 && !memcmp(body + 1, config, sizeof config));
  CHECK(succeeds(START, NULL, 0));
  touch(1000);
  CHECK(call(STOP, NULL, 0) == 16);
  for (uint32_t cpu = 0; cpu < (uint32_t)buffers; cpu++) sum += total(map(cpu), 0, event);
  CHECK(call(GET_BUFFER_HANDLE, WORDS((uint32_t)buffers)) == 24 && body[0] == 0 && handle == -1);
  CHECK(call(TERMINATE, NULL, 0) == 16);
  CHECK(call(GET_ALLOCATION, NULL, 0) == 24 && body[0] == 0);
  printf("%llu\n", (unsigned long long)sum);
}

// Starts `event` in user mode on this thread. With a frequency it is also sampled.
static char *begin(uint64_t event, uint64_t frequency) {
  uint64_t id = INLINE | event, user = INLINE | 1, thread = INLINE | getpid();
  CHECK(succeeds(INITIALIZE, WORDS(allocation())));
  if (frequency)
    call(STAGE, WORDS(2, PRESENT, 80, 16, 1, PRESENT, 3, PRESENT, id, user, 24, 2, 8, frequency, 4,
                      thread));
  else
    call(STAGE, WORDS(2, PRESENT, 48, 16, 1, PRESENT, 2, PRESENT, id, user, 4, thread));
  CHECK(field(1) == 0);  // No event was refused.
  CHECK(succeeds(START, NULL, 0));
  return map(0);
}

static uint64_t flush(const char *buffer, uint64_t event) {
  call(FLUSH, NULL, 0);
  CHECK(field(2) >= 1);
  return total(buffer + field(1) * BUFFER_BYTES / 2, 1, event);
}

static void ready(void) {
  puts("ready");
  fflush(stdout);
}

static void faults(long pages) {
  uint64_t event = resolve("page-faults");
  char *buffer = begin(event, 0);
  ready();
  while (getchar() != EOF) {}
  // This takes the faults that the code and both halves of the buffer cause by themselves.
  for (int round = 0; round < 3; round++) touch(1), flush(buffer, event);
  touch(pages);
  printf("%llu\n", (unsigned long long)flush(buffer, event));
  CHECK(call(STOP, NULL, 0) == 16 && call(TERMINATE, NULL, 0) == 16);
}

static void forever(void) {
  ready();
  uint64_t event = resolve("cpu-clock");
  for (int sampled = getpid() % 2;; sampled = !sampled) {
    char *buffer = begin(event, sampled * 2000);
    touch(16);
    call(FLUSH, NULL, 0), call(STOP, NULL, 0), call(FLUSH, NULL, 0), call(TERMINATE, NULL, 0);
    munmap(buffer, BUFFER_BYTES);
  }
}

int main(int argc, char **argv) {
  struct sockaddr_un address = {AF_UNIX};
  CHECK(argc >= 3 && strlen(argv[1]) < sizeof address.sun_path);
  strcpy(address.sun_path, argv[1]);
  channel = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  CHECK(connect(channel, (struct sockaddr *)&address, sizeof address) == 0);
  if (!strcmp(argv[2], "upstream")) upstream(argv[3]);
  else if (!strcmp(argv[2], "faults")) faults(atol(argv[3]));
  else forever();
}
