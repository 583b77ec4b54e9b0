/* The socket of pmi1.c and pmi2.c, which speak the protocols themselves and need no library. */
#ifndef PMI_SOCKET_H
#define PMI_SOCKET_H

#include "pmi_cases.h"

enum { MAX_FIELDS = 32 };

/* The socket, and the last reply on it. */
static FILE* from_server;
static struct {
  char text[MAX_MESSAGE];
  const char* fields[MAX_FIELDS]; /* Each is NAME=VALUE. */
  int count;
} reply;

static inline int number_from(const char* variable) {
  const char* text = getenv(variable);
  CHECK(text, "%s is not set", variable);
  return atoi(text);
}

static inline void connect_to_server(void) {
  if (!getenv("PMI_FD")) skip("the launcher does not set PMI_FD");
  from_server = fdopen(number_from("PMI_FD"), "r");
  CHECK(from_server, "PMI_FD is not an open descriptor");
}

static inline void send_text(const char* text) {
  CHECK(dprintf(fileno(from_server), "%s", text) > 0, "cannot send '%.80s'", text);
}

static inline void add_field(const char* text) {
  CHECK(reply.count < MAX_FIELDS, "a reply has over %d fields", MAX_FIELDS);
  reply.fields[reply.count++] = text;
}

/* Reads a reply of PMI-1, which is also how PMI-2 begins. */
static inline void receive_line(void) {
  CHECK(fgets(reply.text, sizeof reply.text, from_server), "the launcher closed the socket");
  reply.count = 0;
  for (char* word = strtok(reply.text, " \n"); word; word = strtok(NULL, " \n")) add_field(word);
}

static inline const char* optional_field(const char* name) {
  const size_t length = strlen(name);
  for (int i = 0; i < reply.count; i++) {
    const char* text = reply.fields[i];
    if (strncmp(text, name, length) == 0 && text[length] == '=') return text + length + 1;
  }
  return NULL;
}

static inline const char* field(const char* name) {
  const char* value = optional_field(name);
  CHECK(value, "no '%s' in the reply '%.80s'", name, reply.text);
  return value;
}

static inline bool granted(void) {
  const char* code = optional_field("rc");
  return !code || atoi(code) == 0;
}

#endif
