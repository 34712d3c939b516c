/* Names of hosts, services and interfaces, on a machine that has only a loopback. */
#include "sockets.h"

#include <errno.h>
#include <stdbool.h>
#include <strings.h>

#define HOST_NAME "sandbox"

typedef union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} address;

int gethostname(char *name, size_t size) {
    (void)strlcpy(name, HOST_NAME, size);
    return 0;
}

/* ---- Services and protocols. */

typedef struct named_number {
    char *name;
    int number;
} named_number;

static const named_number services[] = {
    {"echo", 7},         {"discard", 9},  {"daytime", 13},      {"qotd", 17},
    {"ftp-data", 20},    {"ftp", 21},     {"ssh", 22},          {"telnet", 23},
    {"smtp", 25},        {"time", 37},    {"whois", 43},        {"domain", 53},
    {"tftp", 69},        {"http", 80},    {"pop3", 110},        {"nntp", 119},
    {"ntp", 123},        {"imap2", 143},  {"imap", 143},        {"snmp", 161},
    {"ldap", 389},       {"https", 443},  {"imaps", 993},       {"pop3s", 995},
    {"submission", 587}, {"mysql", 3306}, {"postgresql", 5432}, {"amqp", 5672},
    {"www", 80},         {"redis", 6379}, {"http-alt", 8080},   {0}};
static const named_number protocols[] = {{"ip", 0},   {"icmp", 1},  {"igmp", 2},       {"tcp", 6},
                                         {"udp", 17}, {"ipv6", 41}, {"ipv6-icmp", 58}, {0}};

/* By name, or by number if that is NULL. */
static const named_number *look_up(const named_number *table, const char *name, int number) {
    while (table->name && (name ? strcmp(table->name, name) != 0 : table->number != number))
        table++;
    return table->name ? table : NULL;
}

static struct servent *as_service(const named_number *found, const char *protocol) {
    static struct servent entry;
    if (!found || (protocol && strcmp(protocol, "tcp") != 0 && strcmp(protocol, "udp") != 0))
        return NULL;
    entry = (struct servent){.s_name = found->name, .s_port = htons((uint16_t)found->number)};
    return &entry;
}

struct servent *getservbyname(const char *name, const char *protocol) {
    return as_service(look_up(services, name, 0), protocol);
}

struct servent *getservbyport(int port, const char *protocol) {
    return as_service(look_up(services, NULL, ntohs((uint16_t)port)), protocol);
}

struct protoent *getprotobyname(const char *name) {
    static struct protoent entry;
    const named_number *found = look_up(protocols, name, 0);
    entry.p_proto = found ? found->number : 0;
    return found ? &entry : NULL;
}

/* ---- Hosts. */

static bool is_own_name(const char *name) {
    const char *last = strrchr(name, '.');
    return !strcasecmp(last ? last + 1 : name, "localhost") || !strcasecmp(name, HOST_NAME) ||
           !strcasecmp(name, "localhost.");
}

static address own_address(int family, bool is_any) {
    if (family == AF_INET6)
        return (address){.six = {.sin6_family = AF_INET6, .sin6_addr.s6_addr[15] = !is_any}};
    return (address){.four = {AF_INET, 0, {htonl(is_any ? INADDR_ANY : INADDR_LOOPBACK)}}};
}

/* Stores at most two. Returns their count, or an EAI_ error. */
static int find_host(address *out, const char *name, int family, int flags) {
    if (family != AF_UNSPEC && family != AF_INET && family != AF_INET6)
        return EAI_FAMILY;
    out[0] = own_address(family, !name && (flags & AI_PASSIVE));
    out[1] = own_address(AF_INET6, flags & AI_PASSIVE);
    if (!name || (!(flags & AI_NUMERICHOST) && is_own_name(name)))
        return !name && family == AF_UNSPEC ? 2 : 1;
    *out = own_address(AF_INET, true);
    if (!inet_aton(name, &out->four.sin_addr)) {
        *out = own_address(AF_INET6, true);
        if (inet_pton(AF_INET6, name, &out->six.sin6_addr) != 1)
            return EAI_NONAME;
    }
    return family == AF_UNSPEC || family == out->any.sa_family ? 1 : EAI_ADDRFAMILY;
}

/* A port, or an EAI_ error. */
static int find_port(const char *service, int flags) {
    char *end = NULL;
    unsigned long number = service ? strtoul(service, &end, 10) : 0;
    if (!end || !*end)
        return number > INT_MAX ? EAI_SERVICE : (int)(number & UINT16_MAX);
    const named_number *found = look_up(services, service, 0);
    if (flags & AI_NUMERICSERV)
        return EAI_NONAME;
    return found ? found->number : EAI_SERVICE;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **out) {
    static const int kinds[][2] = {
        {SOCK_STREAM, IPPROTO_TCP}, {SOCK_DGRAM, IPPROTO_UDP}, {SOCK_RAW, 0}};
    struct entry {
        struct addrinfo info;
        address where;
    };
    struct addrinfo wanted = hints ? *hints : (struct addrinfo){0};
    address hosts[2];
    int port = name || service ? find_port(service, wanted.ai_flags) : EAI_NONAME;
    int count = port < 0 ? port : find_host(hosts, name, wanted.ai_family, wanted.ai_flags);
    if (count < 0)
        return count;
    struct entry *all = calloc((size_t)count * Py_ARRAY_LENGTH(kinds), sizeof *all), *next = all;
    if (!all)
        return EAI_MEMORY;
    for (const address *host = hosts; host < hosts + count; host++) {
        for (size_t i = 0; i < Py_ARRAY_LENGTH(kinds); i++) {
            if ((wanted.ai_socktype && wanted.ai_socktype != kinds[i][0]) ||
                (wanted.ai_protocol && wanted.ai_protocol != kinds[i][1]))
                continue;
            int family = host->any.sa_family;
            next->where = *host;
            next->where.four.sin_port = htons((uint16_t)port); /* both families have it there */
            next->info = (struct addrinfo){.ai_family = family,
                                           .ai_socktype = kinds[i][0],
                                           .ai_protocol = kinds[i][1],
                                           .ai_addrlen = family == AF_INET ? sizeof host->four
                                                                           : sizeof host->six,
                                           .ai_addr = &next->where.any};
            if (next > all)
                next[-1].info.ai_next = &next->info;
            next++;
        }
    }
    if (next == all ||
        (name && (wanted.ai_flags & AI_CANONNAME) && !(all->info.ai_canonname = strdup(name)))) {
        int failure = next == all ? EAI_SOCKTYPE : EAI_MEMORY;
        free(all);
        return failure;
    }
    *out = &all->info;
    return 0;
}

void freeaddrinfo(struct addrinfo *first) {
    free(first->ai_canonname);
    free(first);
}

const char *gai_strerror(int code) {
    switch (code) {
    case EAI_NONAME:
        return "Name or service not known";
    case EAI_FAMILY:
        return "ai_family not supported";
    case EAI_SOCKTYPE:
        return "ai_socktype not supported";
    case EAI_SERVICE:
        return "Servname not supported for ai_socktype";
    case EAI_ADDRFAMILY:
        return "Address family for hostname not supported";
    default:
        return "Memory allocation failure";
    }
}

static const void *host_of(const address *where) {
    return where->any.sa_family == AF_INET ? (void *)&where->four.sin_addr : &where->six.sin6_addr;
}

static socklen_t host_size(int family) {
    return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static bool is_localhost(const void *host, int family) {
    address own = own_address(family, false);
    return !memcmp(host, host_of(&own), host_size(family));
}

int getnameinfo(const struct sockaddr *given, socklen_t Py_UNUSED(size), char *host,
                socklen_t host_capacity, char *service, socklen_t service_capacity, int flags) {
    const address *where = (const address *)given;
    int family = given->sa_family, port = ntohs(where->four.sin_port);
    if (!(flags & NI_NUMERICHOST) && is_localhost(host_of(where), family))
        (void)strlcpy(host, "localhost", host_capacity);
    else if ((flags & NI_NAMEREQD) || !inet_ntop(family, host_of(where), host, host_capacity))
        return EAI_NONAME;
    const named_number *found = flags & NI_NUMERICSERV ? NULL : look_up(services, NULL, port);
    if (found)
        (void)strlcpy(service, found->name, service_capacity);
    else
        (void)snprintf(service, service_capacity, "%d", port);
    return 0;
}

int *__h_errno_location(void) {
    static int failure = HOST_NOT_FOUND; /* the only one that there is */
    return &failure;
}

const char *hstrerror(int Py_UNUSED(code)) {
    return "Unknown host";
}

static struct hostent *as_host(const char *name, address found) {
    static address where;
    static char own_name[NI_MAXHOST], *none[1], *hosts[2];
    static struct hostent entry;
    where = found;
    hosts[0] = (char *)host_of(&where);
    (void)strlcpy(own_name, name, sizeof own_name);
    int family = where.any.sa_family;
    entry = (struct hostent){own_name, none, family, (int)host_size(family), hosts};
    return &entry;
}

struct hostent *gethostbyname(const char *name) {
    address found[2];
    return find_host(found, name, AF_INET, 0) > 0 ? as_host(name, found[0]) : NULL;
}

struct hostent *gethostbyaddr(const void *host, socklen_t Py_UNUSED(size), int family) {
    return is_localhost(host, family) ? as_host("localhost", own_address(family, false)) : NULL;
}

/* ---- Interfaces. */

static struct if_nameindex interfaces[] = {{1, "lo"}, {0}};

struct if_nameindex *if_nameindex(void) {
    return interfaces;
}

void if_freenameindex(struct if_nameindex *Py_UNUSED(all)) {}

unsigned if_nametoindex(const char *name) {
    errno = ENODEV;
    return strcmp(name, interfaces->if_name) == 0 ? interfaces->if_index : 0;
}

char *if_indextoname(unsigned index, char *name) {
    errno = ENXIO;
    if (index != interfaces->if_index)
        return NULL;
    (void)strlcpy(name, interfaces->if_name, IF_NAMESIZE);
    return name;
}

char *inet_ntoa(struct in_addr host) {
    static char text[INET_ADDRSTRLEN];
    return (char *)inet_ntop(AF_INET, &host, text, sizeof text);
}
