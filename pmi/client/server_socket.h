/* Finds the launcher's PMI server from the environment, and moves bytes to and from it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A number from the environment. */
int variable_or(const char* name, int fallback);
/* Tells the user of a fault that an error code would not explain. */
__attribute__((format(printf, 1, 2))) void complain(const char* format, ...);

/* These return a descriptor, or else complain and return -1. */
int server_socket_inherit(const char* variable);
int server_socket_connect(const char* host_and_port);

/* These complain if they fail. */
bool server_socket_send(int socket, const char* bytes, size_t size);
/* Returns 0 on failure. `descriptor` is set only if one comes with the bytes. */
size_t server_socket_receive(int socket, char* buffer, size_t capacity, int* descriptor);
