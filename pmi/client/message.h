/* Writes the requests and reads the replies of PMI-1 and PMI-2. It does no I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum Format {
  FORMAT_PMI1,       /* One line of name=value fields. */
  FORMAT_PMI1_SPAWN, /* A field on each line, up to "endcmd". */
  FORMAT_PMI2,       /* A length, and then name=value; fields in which ;; stands for ;. */
};

/* A request, until connection_call() replaces it with its reply. */
struct Message {
  enum Format format;
  unsigned id; /* Its thrid, or 0. */
  char* text;
  size_t size;
  size_t capacity;
  bool is_invalid; /* Memory ran out, or the format cannot carry one of the fields. */
};

/* Marks a Message that is freed when its scope ends. */
#define SCOPED __attribute__((cleanup(message_free)))

void message_free(struct Message* message);

void message_add(struct Message* request, const char* name, const char* value);
void message_add_number(struct Message* request, const char* name, long value);
/* Adds an element of a list, such as argv2. */
void message_add_item(struct Message* request, const char* list, int index, const char* value);
/* A spawn of PMI-1 may go on after this with its next program. */
void message_end(struct Message* request);

/* The size of the first message in `input`, 0 if that is incomplete, or -1 if it is none. */
long message_measure(enum Format format, const char* input, size_t size);
/* `input` is one whole message. */
struct Message message_parse(enum Format format, const char* input, size_t size);

/* NULL if the reply lacks the field. */
const char* message_field(const struct Message* reply, const char* name);
int message_number(const struct Message* reply, const char* name, int fallback);
bool message_flag(const struct Message* reply, const char* name);
