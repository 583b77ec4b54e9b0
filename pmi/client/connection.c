#include "pmi/client/connection.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pmi/client/server_socket.h"

enum { BATCH_CAPACITY = 32 * 1024, INPUT_CAPACITY = 64 * 1024 };

/* These change only while the connection is being opened or closed. */
static int server = -1;
static bool is_inherited;
static bool is_ramify;
static enum Format format;

static atomic_uint requests_begun;
/* Other servers reply in no stated order, so a call to them holds this throughout. */
static pthread_mutex_t single_call = PTHREAD_MUTEX_INITIALIZER;

static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static char batch[STORE_BATCH_HEADER_SIZE + BATCH_CAPACITY];
static size_t batch_size; /* Of its records. */

/* One of the waiting threads reads at a time, and leaves the replies of the others here. */
struct Waiter {
  struct Waiter* next;
  struct Message* message;
  bool is_answered;
};
static pthread_mutex_t waiters_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t waiters_changed = PTHREAD_COND_INITIALIZER;
static struct Waiter* waiters;
static bool has_reader;
static bool is_broken;

/* Only the reader uses these. */
static char input[INPUT_CAPACITY];
static size_t input_size;
static int received_descriptor = -1;

static struct Message read_reply(void) {
  long size = 0;
  while ((size = message_measure(format, input, input_size)) == 0 && input_size < sizeof input) {
    const size_t more = server_socket_receive(server, input + input_size, sizeof input - input_size,
                                              &received_descriptor);
    if (more == 0) return (struct Message){.is_invalid = true};
    input_size += more;
  }
  if (size <= 0) {
    complain("cannot read the launcher's reply, which begins with '%.6s'", input);
    return (struct Message){.is_invalid = true};
  }
  const struct Message reply = message_parse(format, input, (size_t)size);
  input_size -= (size_t)size;
  memmove(input, input + size, input_size);
  return reply;
}

static void deliver(struct Message reply) {
  struct Waiter* waiter = waiters;
  while (waiter && (waiter->is_answered || (is_ramify && waiter->message->id != reply.id)))
    waiter = waiter->next;
  if (waiter && !reply.is_invalid) {
    *waiter->message = reply;
    waiter->is_answered = true;
  } else {
    is_broken = is_broken || reply.is_invalid;
    message_free(&reply);
  }
}

static void add_waiter(struct Waiter* waiter) {
  pthread_mutex_lock(&waiters_lock);
  waiter->next = waiters;
  waiters = waiter;
  pthread_mutex_unlock(&waiters_lock);
}

/* One of the waiting threads reads, and hands each reply to the thread that it is for. */
static void await_reply(const struct Waiter* waiter) {
  pthread_mutex_lock(&waiters_lock);
  while (!waiter->is_answered && !is_broken) {
    if (has_reader) {
      pthread_cond_wait(&waiters_changed, &waiters_lock);
      continue;
    }
    has_reader = true;
    pthread_mutex_unlock(&waiters_lock);
    const struct Message reply = read_reply();
    pthread_mutex_lock(&waiters_lock);
    has_reader = false;
    deliver(reply);
    pthread_cond_broadcast(&waiters_changed);
  }
  pthread_mutex_unlock(&waiters_lock);
}

static void remove_waiter(const struct Waiter* waiter) {
  pthread_mutex_lock(&waiters_lock);
  struct Waiter** link = &waiters;
  while (*link != waiter) link = &(*link)->next;
  *link = waiter->next;
  pthread_mutex_unlock(&waiters_lock);
}

static bool send_batch(void) {
  if (batch_size == 0) return true;
  batch[0] = STORE_BATCH_MARK;
  batch[1] = (char)batch_size;
  batch[2] = (char)(batch_size >> 8);
  const size_t size = STORE_BATCH_HEADER_SIZE + batch_size;
  batch_size = 0;
  return server_socket_send(server, batch, size);
}

bool connection_put(struct StoreRecord record) {
  const size_t size = STORE_RECORD_HEADER_SIZE + record.key_size + record.value_size;
  pthread_mutex_lock(&output_lock);
  const bool has_room = batch_size + size <= BATCH_CAPACITY || send_batch();
  if (has_room)
    batch_size += store_write_record(batch + STORE_BATCH_HEADER_SIZE + batch_size, record);
  pthread_mutex_unlock(&output_lock);
  return has_room;
}

static bool send_after_batch(const char* bytes, size_t size) {
  pthread_mutex_lock(&output_lock);
  const bool is_sent = send_batch() && server_socket_send(server, bytes, size);
  pthread_mutex_unlock(&output_lock);
  return is_sent;
}

bool connection_flush(void) { return send_after_batch("", 0); }

bool connection_send(struct Message* request) {
  message_end(request);
  return server >= 0 && !request->is_invalid && send_after_batch(request->text, request->size);
}

bool connection_call(struct Message* message) {
  if (!is_ramify) pthread_mutex_lock(&single_call);
  struct Waiter waiter = {.message = message};
  /* Another thread may put the reply in its place before send() has returned. */
  struct Message request SCOPED = *message;
  *message = (struct Message){.id = request.id};
  add_waiter(&waiter);
  if (connection_send(&request)) await_reply(&waiter);
  remove_waiter(&waiter);
  if (!is_ramify) pthread_mutex_unlock(&single_call);
  return waiter.is_answered && message_number(message, "rc", 0) == 0;
}

void connection_add_id(struct Message* request) {
  if (!is_ramify) return;
  if (request->id == 0) request->id = atomic_fetch_add(&requests_begun, 1) % INT_MAX + 1;
  message_add_number(request, "thrid", request->id);
}

struct Message connection_request(const char* command) {
  struct Message request = {.format = format};
  message_add(&request, "cmd", command);
  connection_add_id(&request);
  return request;
}

/* The reply is followed by three lines, which set the size, the rank and a debug level. */
static bool give_id_to_port(struct Opened* opened) {
  struct Message message SCOPED = connection_request("initack");
  message_add_number(&message, "pmiid", variable_or("PMI_ID", 0));
  if (!connection_call(&message)) return false;
  for (int line = 0; line < 3; line++) {
    struct Message setting SCOPED = read_reply();
    if (setting.is_invalid) return false;
    opened->rank = message_number(&setting, "rank", opened->rank);
    opened->size = message_number(&setting, "size", opened->size);
  }
  return true;
}

/* Both protocols begin with this request of PMI-1. */
static bool agree_on(enum Format wanted) {
  const int version = wanted == FORMAT_PMI2 ? 2 : 1;
  struct Message message SCOPED = connection_request("init");
  message_add_number(&message, "pmi_version", version);
  message_add_number(&message, "pmi_subversion", version == 1);
  const bool is_agreed = connection_call(&message);
  if (is_agreed) {
    format = wanted;
  } else if (message.text) {
    complain("cannot start, because the launcher does not speak PMI-%d", version);
  }
  return is_agreed;
}

struct Opened connection_open(enum Format wanted, const char* spare_variable) {
  struct Opened opened = {.is_ok = true, .rank = -1, .size = -1};
  const char* port = getenv("PMI_FD") ? NULL : getenv("PMI_PORT");
  const char* variable = getenv("PMI_FD") ? "PMI_FD" : spare_variable;
  if (!port && !(variable && getenv(variable))) return opened;
  is_inherited = !port;
  server = port ? server_socket_connect(port) : server_socket_inherit(variable);
  opened.is_ok = server >= 0 && (!port || give_id_to_port(&opened)) && agree_on(wanted);
  return opened;
}

bool connection_identify(struct Message* message, int* memory) {
  message_add_number(message, "ramify", STORE_VERSION);
  const bool is_answered = connection_call(message);
  is_ramify = is_answered && message_number(message, "ramify", 0) == STORE_VERSION;
  *memory = received_descriptor;
  received_descriptor = -1;
  return is_answered;
}

/* An inherited socket stays open, since a script may run another program on it. */
void connection_close(void) {
  if (server >= 0 && !is_inherited) close(server);
  server = -1;
  format = FORMAT_PMI1;
  is_ramify = is_broken = false;
  batch_size = input_size = 0;
}

bool connection_is_open(void) { return server >= 0; }
bool connection_is_ramify(void) { return is_ramify; }
enum Format connection_format(void) { return format; }
