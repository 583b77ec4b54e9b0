/* The cases of pmi_cases.h over PMI-1, as MPICH speaks it.
 *
 *   LAUNCHER -n 4 pmi1 CASE */
#include "pmi_socket.h"

/* Returns whether the request was granted. */
static bool ask(const char* request, const char* answer) {
  send_text(text_of("%s\n", request));
  receive_line();
  CHECK_TEXT(field("cmd"), answer);
  return granted();
}

static void require(const char* request, const char* answer) {
  CHECK(ask(request, answer), "'%.80s' was refused", request);
}

static const char* job_name(void) {
  static char name[MAX_VALUE];
  if (!*name) {
    require("cmd=get_my_kvsname", "my_kvsname");
    snprintf(name, sizeof name, "%s", field("kvsname"));
  }
  return name;
}

static void put(const char* key, const char* value) {
  require(text_of("cmd=put kvsname=%s key=%s value=%s", job_name(), key, value), "put_result");
}

static void fence(void) { require("cmd=barrier_in", "barrier_out"); }

static const char* get(const char* key) {
  return ask(text_of("cmd=get kvsname=%s key=%s", job_name(), key), "get_result") ? field("value")
                                                                                  : NULL;
}

static const char* job_attribute(const char* key) { return get(key); }

static int appnum(void) {
  require("cmd=get_appnum", "appnum");
  return atoi(field("appnum"));
}

static int universe_size(void) {
  require("cmd=get_universe_size", "universe_size");
  return atoi(field("size"));
}

static bool publish(const char* name, const char* port) {
  return ask(text_of("cmd=publish_name service=%s port=%s", name, port), "publish_result");
}

static const char* lookup(const char* name) {
  return ask(text_of("cmd=lookup_name service=%s", name), "lookup_result") ? optional_field("port")
                                                                           : NULL;
}

static bool unpublish(const char* name) {
  return ask(text_of("cmd=unpublish_name service=%s", name), "unpublish_result");
}

/* One message for each program, one field a line, and one reply for all. */
static bool spawn(const struct program* programs, int count, const char* key, const char* value) {
  for (int i = 0; i < count; i++) {
    const char* const* args = programs[i].args;
    send_text(text_of(
        "mcmd=spawn\nnprocs=%d\nexecname=%s\ntotspawns=%d\nspawnssofar=%d\n"
        "argcnt=3\narg1=%s\narg2=%s\narg3=%s\n"
        "preput_num=1\npreput_key_0=%s\npreput_val_0=%s\ninfo_num=0\nendcmd\n",
        programs[i].count, own_path(), count, i + 1, args[0], args[1], args[2], key, value));
  }
  receive_line();
  CHECK_TEXT(field("cmd"), "spawn_result");
  return granted();
}

static void send_abort(void) { send_text(text_of("cmd=abort exitcode=%d\n", ABORT_CODE)); }

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {SHARED_CASES};
  connect_to_server();
  require("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init");
  CHECK_TEXT(field("pmi_version"), "1");
  join(number_from("PMI_RANK"), number_from("PMI_SIZE"),
       getenv("PMI_SPAWNED") && number_from("PMI_SPAWNED"));
  require("cmd=get_maxes", "maxes");
  CHECK(atoi(field("keylen_max")) >= MAX_KEY, "keys are limited to %s", field("keylen_max"));
  CHECK(atoi(field("vallen_max")) >= MAX_VALUE, "values are limited to %s", field("vallen_max"));
  run_case(cases, COUNT(cases), argv);
  require("cmd=finalize", "finalize_ack");
  return pass();
}
