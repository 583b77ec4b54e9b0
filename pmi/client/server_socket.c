#include "pmi/client/server_socket.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

int variable_or(const char* name, int fallback) {
  const char* value = getenv(name);
  return value && *value ? (int)strtol(value, NULL, 10) : fallback;
}

void complain(const char* format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  const int rank = variable_or("SLURM_PROCID", variable_or("RAMIFY_RANK", 0));
  fprintf(stderr, "ramify: the PMI library of rank %d (%s) %s\n", variable_or("PMI_RANK", rank),
          program_invocation_short_name, text);
}

int server_socket_inherit(const char* variable) {
  const int descriptor = variable_or(variable, -1);
  struct stat status;
  if (fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode)) return descriptor;
  complain(
      "cannot reach the launcher: %s is %s, which is not an open socket. Have whatever started "
      "the program, such as sudo or Python's subprocess, leave that descriptor open",
      variable, getenv(variable));
  return -1;
}

static int connect_to_any(const struct addrinfo* address) {
  for (; address; address = address->ai_next) {
    const int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0) continue;
    const int on = 1;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connect(descriptor, address->ai_addr, address->ai_addrlen) == 0) return descriptor;
    close(descriptor);
  }
  return -1;
}

int server_socket_connect(const char* host_and_port) {
  char host[NI_MAXHOST];
  snprintf(host, sizeof host, "%s", host_and_port);
  char* port = strrchr(host, ':');
  if (port) *port++ = '\0';
  struct addrinfo* addresses = NULL;
  const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
  const int error = port ? getaddrinfo(host, port, &hints, &addresses) : EAI_SERVICE;
  const int descriptor = connect_to_any(addresses);
  if (descriptor < 0) {
    complain("cannot connect to PMI_PORT, which is %s: %s", host_and_port,
             error ? gai_strerror(error) : strerror(errno));
  }
  if (addresses) freeaddrinfo(addresses);
  return descriptor;
}

bool server_socket_send(int socket, const char* bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t sent = send(socket, bytes + done, size - done, MSG_NOSIGNAL);
    if (sent >= 0) {
      done += (size_t)sent;
    } else if (errno != EINTR) {
      complain("cannot write to the launcher: %s", strerror(errno));
      return false;
    }
  }
  return true;
}

size_t server_socket_receive(int socket, char* buffer, size_t capacity, int* descriptor) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *descriptor)];
  struct iovec data = {buffer, capacity};
  struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  if (size <= 0) {
    complain("got no reply from the launcher: %s",
             size == 0 ? "it has closed the connection" : strerror(errno));
    return 0;
  }
  const struct cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
    memcpy(descriptor, CMSG_DATA(rights), sizeof *descriptor);
  return (size_t)size;
}
