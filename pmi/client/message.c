#include "pmi/client/message.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LENGTH_WIDTH = 6, MAX_BODY_SIZE = 999999, MAX_NAME_SIZE = 32 };

/* The text stays terminated. */
static void append(struct Message* message, const char* bytes, size_t size) {
  if (message->size + size >= message->capacity) {
    const size_t capacity = 2 * (message->size + size) + 128;
    char* larger = realloc(message->text, capacity);
    if (!larger) {
      message->is_invalid = true;
      return;
    }
    message->text = larger;
    message->capacity = capacity;
  }
  memcpy(message->text + message->size, bytes, size);
  message->size += size;
  message->text[message->size] = '\0';
}

static void append_text(struct Message* message, const char* text) {
  append(message, text, strlen(text));
}

void message_free(struct Message* message) {
  free(message->text);
  *message = (struct Message){.format = message->format};
}

void message_add(struct Message* request, const char* name, const char* value) {
  const bool is_pmi2 = request->format == FORMAT_PMI2;
  if (!value || (!is_pmi2 && strchr(value, '\n'))) {
    request->is_invalid = true;
    return;
  }
  if (is_pmi2 && request->size == 0) append(request, "      ", LENGTH_WIDTH);
  append_text(request, name);
  append_text(request, "=");
  for (const char* end = NULL; is_pmi2 && (end = strchr(value, ';')); value = end + 1) {
    append(request, value, (size_t)(end - value));
    append_text(request, ";;");
  }
  append_text(request, value);
  static const char* const separators[] = {
      [FORMAT_PMI1] = " ", [FORMAT_PMI1_SPAWN] = "\n", [FORMAT_PMI2] = ";"};
  append_text(request, separators[request->format]);
}

void message_add_number(struct Message* request, const char* name, long value) {
  char digits[MAX_NAME_SIZE];
  snprintf(digits, sizeof digits, "%ld", value);
  message_add(request, name, digits);
}

void message_add_item(struct Message* request, const char* list, int index, const char* value) {
  char name[MAX_NAME_SIZE];
  snprintf(name, sizeof name, "%s%d", list, index);
  message_add(request, name, value);
}

void message_end(struct Message* request) {
  if (request->size > MAX_BODY_SIZE) request->is_invalid = true;
  if (request->is_invalid) return;
  if (request->format == FORMAT_PMI1) {
    request->text[request->size - 1] = '\n';
  } else if (request->format == FORMAT_PMI1_SPAWN) {
    append_text(request, "endcmd\n");
  } else {
    char length[MAX_NAME_SIZE];
    snprintf(length, sizeof length, "%-*zu", LENGTH_WIDTH, request->size - LENGTH_WIDTH);
    memcpy(request->text, length, LENGTH_WIDTH);
  }
}

long message_measure(enum Format format, const char* input, size_t size) {
  if (format != FORMAT_PMI2) {
    const char* end = memchr(input, '\n', size);
    return end ? end - input + 1 : 0;
  }
  if (size < LENGTH_WIDTH) return 0;
  long length = 0;
  for (int i = 0; i < LENGTH_WIDTH; i++) {
    if (isdigit((unsigned char)input[i])) {
      length = length * 10 + (input[i] - '0');
    } else if (input[i] != ' ') {
      return -1;
    }
  }
  return size < (size_t)(LENGTH_WIDTH + length) ? 0 : LENGTH_WIDTH + length;
}

static bool starts_with(const char* text, const char* prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A value or a port may hold spaces, and so comes last. Only Hydra adds a field after it. */
static void split_line(struct Message* reply) {
  static const char trailer[] = " found=TRUE";
  reply->text[--reply->size] = '\0';
  const size_t end = reply->size - strlen(trailer);
  if (reply->size > strlen(trailer) && strcmp(reply->text + end, trailer) == 0)
    reply->text[end] = '\0';
  for (char* space = reply->text; (space = strchr(space, ' '));) {
    *space++ = '\0';
    if (starts_with(space, "value=") || starts_with(space, "port=")) break;
  }
}

static void split_body(struct Message* reply) {
  char* to = reply->text;
  for (const char* from = reply->text; *from; from++, to++) {
    *to = *from;
    if (*from != ';') continue;
    if (from[1] == ';') {
      from++;
    } else {
      *to = '\0';
    }
  }
  *to = '\0';
  reply->size = (size_t)(to - reply->text);
}

/* The reply's text becomes its name=value fields, each with a NUL after it. */
struct Message message_parse(enum Format format, const char* input, size_t size) {
  struct Message reply = {.format = format};
  const size_t skipped = format == FORMAT_PMI2 ? LENGTH_WIDTH : 0;
  append(&reply, input + skipped, size - skipped);
  if (!reply.is_invalid) (format == FORMAT_PMI2 ? split_body : split_line)(&reply);
  reply.id = (unsigned)message_number(&reply, "thrid", 0);
  return reply;
}

const char* message_field(const struct Message* reply, const char* name) {
  const size_t name_size = strlen(name);
  for (size_t at = 0; at < reply->size; at += strlen(reply->text + at) + 1) {
    const char* field = reply->text + at;
    if (starts_with(field, name) && field[name_size] == '=') return field + name_size + 1;
  }
  return NULL;
}

int message_number(const struct Message* reply, const char* name, int fallback) {
  const char* value = message_field(reply, name);
  return value ? (int)strtol(value, NULL, 10) : fallback;
}

/* Slurm writes TRUE, and Hydra writes true. */
bool message_flag(const struct Message* reply, const char* name) {
  const char* value = message_field(reply, name);
  return value && strcasecmp(value, "true") == 0;
}
