/* IP addresses, and which of them are on the public internet. No function here does I/O. */
#ifndef ORTET_HTTP_ADDRESS_H
#define ORTET_HTTP_ADDRESS_H

#include <sys/socket.h>

#include "ortet.h"

/* IPv4 takes the first four bytes, and the rest are zero. */
typedef struct ip_address {
    bool is_v6;
    uint8_t bytes[16];
} ip_address;

typedef struct address_text {
    char text[48];
} address_text;

/* Takes "192.0.2.1" and "[2001:db8::1]", and none of the older spellings of IPv4. */
bool ortet__address_parse(ip_address *out, ortet_span text);
bool ortet__address_of_socket(ip_address *out, const struct sockaddr *socket, size_t length);

/* The one spelling that URLs use, so IPv6 is in brackets. */
address_text ortet__address_text(ip_address address);

/* An IPv6 address that stands for an IPv4 one is judged as that. */
bool ortet__address_is_public(ip_address address);
bool ortet__address_is_loopback(ip_address address);

#endif
