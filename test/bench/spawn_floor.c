/* The least that any launcher can do for a program that prints nothing: start each rank with two
 * pipes and a PMI socket, and wait for it. With hosts, it first starts itself on each through ssh.
 *
 *   spawn_floor HOSTS RANKS PROGRAM */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void start(char** command) {
  int output[2];
  int errors[2];
  int pmi[2];
  if (pipe2(output, O_CLOEXEC) != 0 || pipe2(errors, O_CLOEXEC) != 0 ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pmi) != 0)
    exit(1);
  const pid_t pid = vfork();
  if (pid == 0) {
    dup2(output[1], STDOUT_FILENO);
    dup2(errors[1], STDERR_FILENO);
    dup(pmi[1]);
    execvp(command[0], command);
    _exit(1);
  }
  if (pid < 0) exit(1);
  close(output[1]);
  close(errors[1]);
  close(pmi[1]);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const int hosts = atoi(argv[1]);
  const int ranks = atoi(argv[2]);
  for (int host = 1; host <= hosts; host++) {
    char name[16];
    char share[16];
    snprintf(name, sizeof name, "n%d", host);
    snprintf(share, sizeof share, "%d", ranks / hosts);
    start((char*[]){"ssh", name, "exec", argv[0], "0", share, argv[3], NULL});
  }
  for (int rank = 0; hosts == 0 && rank < ranks; rank++) start(argv + 3);
  int failed = 0;
  for (int status = 0; wait(&status) > 0;) failed |= status != 0;
  return failed;
}
