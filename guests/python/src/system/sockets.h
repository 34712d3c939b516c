/* Linux's socket interface, for CPython's socket module. sockets.c and netdb.c implement it. */
#ifndef ORTET_PYTHON_SOCKETS_H
#define ORTET_PYTHON_SOCKETS_H

#include <Python.h>

/* libc has functions of these names, for WASI's sockets. */
#pragma redefine_extname accept loopback_accept
#pragma redefine_extname accept4 loopback_accept4
#pragma redefine_extname gethostname loopback_gethostname
#pragma redefine_extname getsockopt loopback_getsockopt
#pragma redefine_extname recv loopback_recv
#pragma redefine_extname send loopback_send
#pragma redefine_extname shutdown loopback_shutdown

/* WASI's own headers have other numbers and layouts. Those of plain musl lie beside them, and have
 * the same guards. */
/* clang-format off */
#include <../generic-musl/sys/socket.h>
#include <../generic-musl/netinet/in.h>
#include <../generic-musl/sys/un.h>
#include <../generic-musl/arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
/* clang-format on */

/* Programs take the name of a family or an option for a sign that they can use it. */
#undef AF_ALG
#undef AF_BLUETOOTH
#undef AF_CAN
#undef AF_NETLINK
#undef AF_PACKET
#undef AF_QIPCRTR
#undef AF_RDS
#undef AF_TIPC
#undef AF_VSOCK
#undef PF_CAN
#undef PF_PACKET
#undef PF_RDS
#undef IPPROTO_SCTP
#undef IPPROTO_UDPLITE
#undef IPV6_RECVHOPLIMIT
#undef IPV6_RECVTCLASS

/* These two are libc's, and take WASI's numbers. */
#define WASI_FAMILY(family) ((family) == AF_INET ? 1 : (family) == AF_INET6 ? 2 : 0)
#define inet_ntop(family, ...) inet_ntop(WASI_FAMILY(family), __VA_ARGS__)
#define inet_pton(family, ...) inet_pton(WASI_FAMILY(family), __VA_ARGS__)

#undef SOMAXCONN
#define SOMAXCONN 4096

#define __linux__ 1 /* for abstract names */
#define ENABLE_IPV6 1
#define HAVE_BIND 1
#define HAVE_CONNECT 1
#define HAVE_GAI_STRERROR 1
#define HAVE_GETADDRINFO 1
#define HAVE_GETHOSTBYADDR 1
#define HAVE_GETHOSTBYNAME 1
#define HAVE_GETHOSTNAME 1
#define HAVE_GETNAMEINFO 1
#define HAVE_GETPEERNAME 1
#define HAVE_GETPROTOBYNAME 1
#define HAVE_GETSERVBYNAME 1
#define HAVE_GETSERVBYPORT 1
#define HAVE_GETSOCKNAME 1
#define HAVE_HSTRERROR 1
#define HAVE_IF_NAMEINDEX 1
#define HAVE_INET_NTOA 1
#define HAVE_LISTEN 1
#define HAVE_NETDB_H 1
#define HAVE_RECVFROM 1
#define HAVE_SENDTO 1
#define HAVE_SETSOCKOPT 1
#define HAVE_SOCKET 1
#define HAVE_SOCKETPAIR 1
#define HAVE_SYS_UN_H 1

#endif
