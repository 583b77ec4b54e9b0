/* A process's one connection to its PMI server. Any thread may make a call. Ramify's server takes
 * several at once, so that a thread in a fence does not hold up the others. */
#pragma once

#include <stdbool.h>

#include "pmi/client/message.h"
#include "pmi/store/table.h"

/* The rank and the size are -1 unless the way of connecting has given them. */
struct Opened {
  bool is_ok;
  int rank;
  int size;
};

/* Connects through PMI_FD, or else PMI_PORT, and agrees on the protocol. With neither variable it
 * succeeds and stays closed. `spare_variable`, if not NULL, is a third that names a descriptor. */
struct Opened connection_open(enum Format wanted, const char* spare_variable);
/* Makes the call that finds out whether the server is Ramify's, of this library's STORE_VERSION.
 * If so, `memory` may become the descriptor of the host's dictionary, and is otherwise -1. */
bool connection_identify(struct Message* message, int* memory);
void connection_close(void);

bool connection_is_open(void);
bool connection_is_ramify(void);
enum Format connection_format(void);

struct Message connection_request(const char* command);
/* Adds the field by which the reply is found, to a request that was begun in another way. */
void connection_add_id(struct Message* request);
/* Replaces the request with its reply. Returns whether that came and reports success. */
bool connection_call(struct Message* message);
/* For a request that has no reply. */
bool connection_send(struct Message* request);

/* Adds a put to the batch that goes ahead of the next request. It is only for Ramify's server. */
bool connection_put(struct StoreRecord record);
bool connection_flush(void);
