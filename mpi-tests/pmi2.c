/* The cases of pmi2_cases.h on the socket.
 *
 *   LAUNCHER -n 4 pmi2 CASE */
#include <strings.h>

#include "pmi2_cases.h"
#include "pmi_socket.h"

enum { LENGTH_DIGITS = 6 };

static int own_appnum;

static void send_message(const char* command, const char* fields) {
  const char* body = text_of("cmd=%s;%s", command, fields);
  send_text(text_of("%-*zu%s", LENGTH_DIGITS, strlen(body), body));
}

/* A semicolon ends a field, unless it is doubled. */
static void split_reply(void) {
  reply.count = 0;
  char* start = reply.text;
  char* to = reply.text;
  for (const char* from = reply.text; *from; from++, to++) {
    *to = *from;
    if (*from != ';') continue;
    if (from[1] == ';') {
      from++;
    } else {
      *to = '\0';
      add_field(start);
      start = to + 1;
    }
  }
}

/* Returns whether the request was granted. */
static bool ask(const char* command, const char* fields) {
  send_message(command, fields);
  char digits[LENGTH_DIGITS + 1] = "";
  CHECK(fread(digits, LENGTH_DIGITS, 1, from_server), "no reply to %s", command);
  const int length = atoi(digits);
  CHECK(length > 0 && length < MAX_MESSAGE, "the reply to %s has the length '%s'", command, digits);
  CHECK(fread(reply.text, (size_t)length, 1, from_server), "half a reply to %s", command);
  reply.text[length] = '\0';
  split_reply();
  CHECK_TEXT(field("cmd"), text_of("%s-response", command));
  return granted();
}

static void require(const char* command, const char* fields) {
  CHECK(ask(command, fields), "'%s;%.80s' was refused", command, fields);
}

static const char* find(const char* command, const char* fields) {
  return ask(command, fields) && strcasecmp(field("found"), "TRUE") == 0 ? field("value") : NULL;
}

static const char* job_name(void) {
  static char name[MAX_VALUE];
  if (!*name) {
    require("job-getid", "");
    snprintf(name, sizeof name, "%s", field("jobid"));
  }
  return name;
}

static const char* escaped(const char* text) {
  const char* semicolon = strchr(text, ';');
  if (!semicolon) return text;
  return text_of("%.*s;;%s", (int)(semicolon - text), text, escaped(semicolon + 1));
}

static void put(const char* key, const char* value) {
  require("kvs-put", text_of("key=%s;value=%s;", key, escaped(value)));
}

static void fence(void) { require("kvs-fence", ""); }

static const char* get(const char* key) {
  return find("kvs-get", text_of("jobid=%s;srcid=-1;key=%s;", job_name(), key));
}

static const char* job_attribute(const char* key) {
  return find("info-getjobattr", text_of("key=%s;", key));
}

static int appnum(void) { return own_appnum; }

static int universe_size(void) {
  const char* size = job_attribute("universeSize");
  return size ? atoi(size) : -1;
}

static bool publish(const char* name, const char* port) {
  return ask("name-publish", text_of("name=%s;port=%s;infokeycount=0;", name, port));
}

/* Slurm's client reads the field `value`, and MPICH's reads `port`. */
static const char* lookup(const char* name) {
  if (!ask("name-lookup", text_of("name=%s;infokeycount=0;", name))) return NULL;
  return optional_field("port") ? field("port") : optional_field("value");
}

static bool unpublish(const char* name) {
  return ask("name-unpublish", text_of("name=%s;infokeycount=0;", name));
}

static bool spawn(const struct program* programs, int count, const char* key, const char* value) {
  const char* fields = text_of("ncmds=%d;preputcount=1;ppkey0=%s;ppval0=%s;", count, key, value);
  for (int i = 0; i < count; i++) {
    const char* const* args = programs[i].args;
    fields = text_of("%ssubcmd=%s;maxprocs=%d;argc=3;argv0=%s;argv1=%s;argv2=%s;infokeycount=0;",
                     fields, own_path(), programs[i].count, args[0], args[1], args[2]);
  }
  return ask("spawn", fields);
}

static void send_abort(void) { send_message("abort", "isworld=TRUE;msg=on purpose;"); }

static void put_node_attribute(const char* key, const char* value) {
  require("info-putnodeattr", text_of("key=%s;value=%s;", key, value));
}

static const char* node_attribute(const char* key, bool wait) {
  return find("info-getnodeattr", text_of("key=%s;wait=%s;", key, wait ? "TRUE" : "FALSE"));
}

static struct neighbours ring(const char* value) {
  require("ring", text_of("ring-count=1;ring-left=%s;ring-right=%s;", value, value));
  return (struct neighbours){atoi(field("ring-count")), atoi(field("ring-left")),
                             atoi(field("ring-right"))};
}

static void initialize(void) {
  connect_to_server();
  send_text("cmd=init pmi_version=2 pmi_subversion=0\n");
  receive_line();
  if (!granted() || atoi(field("pmi_version")) != 2) skip("the launcher does not speak PMI-2");
  const char* job = getenv("PMI_JOBID");
  require("fullinit", text_of("%spmirank=%d;threaded=FALSE;",
                              job ? text_of("pmijobid=%s;", job) : "", number_from("PMI_RANK")));
  join(atoi(field("rank")), atoi(field("size")), optional_field("spawner-jobid") != NULL);
  own_appnum = atoi(field("appnum"));
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {PMI2_CASES};
  initialize();
  run_case(cases, COUNT(cases), argv);
  require("finalize", "");
  return pass();
}
