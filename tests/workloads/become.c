// Runs a command with less than root has, where there is no setpriv or systemd to do it.
//
//   become user UID [GROUP] -- COMMAND...  with that user and group id, and a supplementary group
//   become capable MASK -- COMMAND...      as root, with only those capabilities
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
  unsigned long long number = strtoull(argv[2], NULL, 0);
  int has_group = strcmp(argv[3], "--") != 0, failed = 0;
  if (!strcmp(argv[1], "user")) {
    gid_t group = atoi(argv[3]);
    failed = setgroups(has_group, &group) || setgid(number) || setuid(number);
  } else {
    for (int bit = 0; prctl(PR_CAPBSET_READ, bit) >= 0; bit++)
      if (!(number >> bit & 1)) failed |= prctl(PR_CAPBSET_DROP, bit);
    failed |= prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  }
  if (!failed) execvp(argv[4 + has_group], argv + 4 + has_group);
  perror("become");
  return 126;
}
