/* Addresses on the sandbox's loopback, for bash and `nc`. There is no name service. */
#ifndef ORTET_SHELL_LOCAL_ADDRESS_H
#define ORTET_SHELL_LOCAL_ADDRESS_H

#include <netinet/in.h>

/* Takes a number and the letter `end` after it. Negative if there is none up to `most`. */
long take_number(const char **text, char end, long most);

/* Returns the size of the address, or 0 if the host's name is unknown. */
size_t find_host(struct sockaddr_storage *out, const char *host, unsigned short port);

#define ONLY_LOCALHOST "this sandbox's sockets reach only localhost; for HTTP use curl"

#endif
