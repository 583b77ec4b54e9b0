/* MPI_Comm_accept, MPI_Comm_connect and MPI_Comm_disconnect.
 *
 *   LAUNCHER -n 4 connect halves      between the halves of one world
 *   LAUNCHER -n 2 connect siblings    between two spawned worlds, in 4 free slots */
#include "mpi_check.h"

enum { SIBLING_SIZE = 2, ROUNDS = 2 };

/* A port serves one client after another. */
static void accept_on(const char* port, MPI_Comm servers, int client_count) {
  for (int round = 0; round < ROUNDS; round++) {
    MPI_Comm clients;
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, servers, &clients);
    check_other_side(clients, client_count);
    disconnect(clients);
  }
  if (rank_in(servers) == 0) MPI_Close_port(port);
}

static void connect_to(const char* port, MPI_Comm clients, int server_count) {
  for (int round = 0; round < ROUNDS; round++) {
    MPI_Comm servers;
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, clients, &servers);
    check_other_side(servers, server_count);
    disconnect(servers);
  }
}

static void halves(char** args) {
  (void)args;
  const int server_count = me.size / 2;
  const bool serves = me.rank < server_count;
  MPI_Comm half;
  MPI_Comm_split(MPI_COMM_WORLD, serves, me.rank, &half);
  char port[MPI_MAX_PORT_NAME] = "";
  if (me.rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
  MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (serves) {
    accept_on(port, half, me.size - server_count);
  } else {
    connect_to(port, half, server_count);
  }
  MPI_Comm_free(&half);
}

/* MPICH's disconnect does not wait, and a child fails in MPI_Init if a parent has gone. */
static void disconnect_from(MPI_Comm others) {
  MPI_Barrier(others);
  disconnect(others);
}

/* The two worlds know of each other only by the port, which their parent passes on. */
static void siblings(char** args) {
  (void)args;
  MPI_Comm servers = spawn_self(SIBLING_SIZE, (char*[]){"child-server", NULL}, MPI_INFO_NULL);
  MPI_Comm clients = spawn_self(SIBLING_SIZE, (char*[]){"child-client", NULL}, MPI_INFO_NULL);
  if (me.rank == 0) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Recv(port, sizeof port, MPI_CHAR, 0, 0, servers, MPI_STATUS_IGNORE);
    MPI_Send(port, sizeof port, MPI_CHAR, 0, 0, clients);
  }
  disconnect_from(servers);
  disconnect_from(clients);
}

static void child_server(char** args) {
  (void)args;
  char port[MPI_MAX_PORT_NAME] = "";
  if (me.rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Send(port, sizeof port, MPI_CHAR, 0, 0, parents());
  }
  accept_on(port, MPI_COMM_WORLD, SIBLING_SIZE);
  disconnect_from(parents());
}

static void child_client(char** args) {
  (void)args;
  char port[MPI_MAX_PORT_NAME] = "";
  if (me.rank == 0) MPI_Recv(port, sizeof port, MPI_CHAR, 0, 0, parents(), MPI_STATUS_IGNORE);
  connect_to(port, MPI_COMM_WORLD, SIBLING_SIZE);
  disconnect_from(parents());
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {
      {"halves", halves},
      {"siblings", siblings},
      {"child-server", child_server},
      {"child-client", child_client},
  };
  begin();
  run_case(cases, COUNT(cases), argv);
  return finish();
}
