/* Addresses as guests have them. Byte offsets follow Linux's structs. */
#include "base/clock.h"
#include "kernel/net/net.h"
#include "vfs/resolve.h"

enum { FAMILY_SIZE = 2, PORT_AT = 2, IPV4_AT = 4, IPV6_AT = 8 };
enum { IPV4_SIZE = 16, LEAST_IPV6_SIZE = 24, IPV6_SIZE = 28 };

int ortet__read_address(endpoint *out, int family, ortet_span address) {
    const char *given = address.data;
    size_t size = address.length;
    if (!given || size < FAMILY_SIZE)
        return given ? EINVAL : EFAULT;
    if (get_field(given, 0, FAMILY_SIZE) != (uint64_t)family)
        return family == ORTET_AF_UNIX ? EINVAL : EAFNOSUPPORT;
    if (family == ORTET_AF_UNIX ? size > ORTET_ADDRESS_MAX
                                : size < (family == ORTET_AF_INET ? IPV4_SIZE : LEAST_IPV6_SIZE))
        return EINVAL;
    if (family == ORTET_AF_UNIX) {
        const char *name = given + FAMILY_SIZE;
        size -= FAMILY_SIZE;
        *out = (endpoint){.length = (uint8_t)(size && name[0] ? strnlen(name, size) : size)};
        memcpy(out->bytes, name, out->length);
        return 0;
    }
    uint16_t port = __builtin_bswap16((uint16_t)get_field(given, PORT_AT, sizeof port));
    *out = ortet__ipv4_endpoint(given + IPV4_AT, port);
    if (family == ORTET_AF_INET6)
        memcpy(out->bytes, given + IPV6_AT, IP_SIZE);
    return 0;
}

int ortet__read_destination(endpoint *out, uint64_t *file, struct kernel *self,
                            const socket_state *from, ortet_span address) {
    *file = 0;
    int failure = ortet__read_address(out, from->family, address);
    if (failure)
        return failure;
    if (from->family != ORTET_AF_UNIX) {
        bool is_barred = ortet__is_ipv4(out) && is_switched_on(from, OPTION_ONLY_IPV6);
        return ortet__route(out) && !is_barred ? 0 : ENETUNREACH;
    }
    if (!is_path(from->family, out))
        return out->length ? 0 : EINVAL;
    location found;
    failure = ortet__resolve(&found, self, (uint32_t)ORTET_CWD,
                             (ortet_span){out->bytes, out->length}, true);
    if (failure || !found.at.node.number)
        return failure ? failure : ENOENT;
    *file = found.at.node.number;
    bool is_socket = vfs_inode(&self->state.files, found.at.node)->device == DEVICE_SOCKET;
    return is_socket && !found.at.node.mount ? 0 : ECONNREFUSED;
}

uint32_t ortet__write_address(ortet_span to, int family, const endpoint *address) {
    char record[ORTET_ADDRESS_MAX + 1] = {0};
    uint32_t size = family == ORTET_AF_INET ? IPV4_SIZE : IPV6_SIZE;
    put_field(record, 0, (uint64_t)family, FAMILY_SIZE);
    put_field(record, PORT_AT, __builtin_bswap16(address->port), sizeof address->port);
    if (family == ORTET_AF_INET) {
        memcpy(record + IPV4_AT, address->bytes + IP_SIZE - 4, 4);
    } else if (family == ORTET_AF_INET6) {
        memcpy(record + IPV6_AT, address->bytes, IP_SIZE);
    } else {
        memcpy(record + FAMILY_SIZE, address->bytes, address->length);
        size = FAMILY_SIZE + (uint32_t)address->length + is_path(family, address);
    }
    memcpy((char *)to.data, record, min_u64(size, to.length));
    return size;
}
