#include "local_address.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

long take_number(const char **text, char end, long most) {
    char *rest = NULL;
    long number = strtol(*text, &rest, 10);
    bool is_good = rest != *text && *rest == end && number <= most;
    *text = rest + (is_good && end);
    return is_good ? number : -1;
}

size_t find_host(struct sockaddr_storage *out, const char *host, unsigned short port) {
    struct sockaddr_in four = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr_in6 six = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    if (!strcmp(host, "::1") || !strcmp(host, "::")) {
        six.sin6_addr.s6_addr[15] = host[2] == '1';
        memcpy(out, &six, sizeof six);
        return sizeof six;
    }
    struct utsname machine;
    bool is_named =
        !strcmp(host, "localhost") || (!uname(&machine) && !strcmp(host, machine.nodename));
    for (size_t i = 0; !is_named && i < sizeof four.sin_addr; i++) {
        long part = take_number(&host, i + 1 < sizeof four.sin_addr ? '.' : 0, UINT8_MAX);
        if (part < 0)
            return 0;
        ((uint8_t *)&four.sin_addr)[i] = (uint8_t)part;
    }
    memcpy(out, &four, sizeof four);
    return sizeof four;
}
