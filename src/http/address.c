#include "http/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdio.h>

#include "base/buffer.h"

typedef struct range {
    uint8_t start[16];
    unsigned bits;
} range;

static const range closed_v4[] = {
    {{0}, 8},                 /* "this network", which Linux takes for loopback */
    {{10}, 8},                /* private */
    {{100, 64}, 10},          /* carrier-grade NAT */
    {{127}, 8},               /* loopback */
    {{168, 63, 129, 16}, 32}, /* Azure's platform services */
    {{169, 254}, 16},         /* link-local, with most clouds' metadata */
    {{172, 16}, 12},          /* private */
    {{192, 0, 0}, 24},        /* protocol assignments */
    {{192, 0, 2}, 24},        /* documentation */
    {{192, 88, 99}, 24},      /* 6to4 relays */
    {{192, 168}, 16},         /* private */
    {{198, 18}, 15},          /* benchmarks */
    {{198, 51, 100}, 24},     /* documentation */
    {{203, 0, 113}, 24},      /* documentation */
    {{224}, 3},               /* multicast, reserved and broadcast */
};

/* Loopback, link-local, unique local and multicast addresses all lie outside this. */
static const range global_v6 = {{0x20}, 3};

static const range closed_v6[] = {
    {{0x20, 0x01}, 23},             /* protocol assignments, with Teredo */
    {{0x20, 0x01, 0x0d, 0xb8}, 32}, /* documentation */
    {{0x3f, 0xff}, 20},             /* documentation */
};

/* In these an IPv4 address follows the prefix. */
static const range carriers_of_v4[] = {
    {{[10] = 0xff, 0xff}, 96},      /* mapped */
    {{0x00, 0x64, 0xff, 0x9b}, 96}, /* NAT64 */
    {{0x20, 0x02}, 16},             /* 6to4 */
};

static bool within(const uint8_t *bytes, const range *block) {
    unsigned whole = block->bits / 8, rest = block->bits % 8;
    return memcmp(bytes, block->start, whole) == 0 &&
           (!rest || (bytes[whole] ^ block->start[whole]) >> (8 - rest) == 0);
}

static const range *find_range(const uint8_t *bytes, const range *blocks, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (within(bytes, &blocks[i]))
            return &blocks[i];
    return NULL;
}

bool ortet__address_is_public(ip_address address) {
    const uint8_t *bytes = address.bytes;
    if (address.is_v6) {
        const range *carrier = find_range(bytes, carriers_of_v4, COUNT_OF(carriers_of_v4));
        if (!carrier)
            return within(bytes, &global_v6) && !find_range(bytes, closed_v6, COUNT_OF(closed_v6));
        bytes += carrier->bits / 8;
    }
    return !find_range(bytes, closed_v4, COUNT_OF(closed_v4));
}

bool ortet__address_is_loopback(ip_address address) {
    static const range loopback_v6 = {{[15] = 1}, 128};
    return address.is_v6 ? within(address.bytes, &loopback_v6) : address.bytes[0] == 127;
}

bool ortet__address_parse(ip_address *out, ortet_span text) {
    *out = (ip_address){0};
    if (text.length > 2 && text.data[0] == '[' && text.data[text.length - 1] == ']') {
        out->is_v6 = true;
        text = (ortet_span){text.data + 1, text.length - 2};
    }
    char copy[INET6_ADDRSTRLEN] = "";
    if (!text.length || text.length >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.length);
    /* Some C libraries also take a zone, or leading zeros that others read as octal. */
    if (strspn(copy, "0123456789abcdefABCDEF:.") != text.length ||
        inet_pton(out->is_v6 ? AF_INET6 : AF_INET, copy, out->bytes) != 1)
        return false;
    address_text usual = ortet__address_text(*out);
    return out->is_v6 || strcmp(usual.text, copy) == 0;
}

bool ortet__address_of_socket(ip_address *out, const struct sockaddr *socket, size_t length) {
    *out = (ip_address){.is_v6 = socket->sa_family == AF_INET6};
    const char *raw = (const char *)socket;
    if (out->is_v6 && length >= sizeof(struct sockaddr_in6))
        memcpy(out->bytes, raw + offsetof(struct sockaddr_in6, sin6_addr), 16);
    else if (socket->sa_family == AF_INET && length >= sizeof(struct sockaddr_in))
        memcpy(out->bytes, raw + offsetof(struct sockaddr_in, sin_addr), 4);
    else
        return false;
    return true;
}

address_text ortet__address_text(ip_address address) {
    char bare[INET6_ADDRSTRLEN] = "";
    (void)inet_ntop(address.is_v6 ? AF_INET6 : AF_INET, address.bytes, bare, sizeof bare);
    address_text out;
    (void)snprintf(out.text, sizeof out.text, address.is_v6 ? "[%s]" : "%s", bare);
    return out;
}
