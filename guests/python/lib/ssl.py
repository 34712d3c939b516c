"""A stand-in for the ssl module, in a sandbox whose host makes all HTTPS connections.

The host checks each server's certificate against its own authorities, whatever a context here says.
Contexts exist so that HTTP libraries can set them up. Nothing here encrypts: what would, raises.
"""

from enum import IntEnum, IntFlag
from typing import Any, NoReturn

OPENSSL_VERSION = "none; TLS is done by the sandbox's host"
OPENSSL_VERSION_INFO = (0, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0

HAS_SNI = HAS_ALPN = HAS_TLSv1_2 = HAS_TLSv1_3 = HAS_NEVER_CHECK_COMMON_NAME = True
HAS_NPN = HAS_PSK = HAS_SSLv2 = HAS_SSLv3 = HAS_TLSv1 = HAS_TLSv1_1 = False


class SSLError(OSError):
    pass


class SSLCertVerificationError(SSLError, ValueError):
    pass


class SSLEOFError(SSLError):
    pass


class SSLSyscallError(SSLError):
    pass


class SSLWantReadError(SSLError):
    pass


class SSLWantWriteError(SSLError):
    pass


class SSLZeroReturnError(SSLError):
    pass


CertificateError = SSLCertVerificationError


class _SSLMethod(IntEnum):
    PROTOCOL_TLS = 2
    PROTOCOL_SSLv23 = 2
    PROTOCOL_TLSv1 = 3
    PROTOCOL_TLSv1_1 = 4
    PROTOCOL_TLSv1_2 = 5
    PROTOCOL_TLS_CLIENT = 16
    PROTOCOL_TLS_SERVER = 17


class VerifyMode(IntEnum):
    CERT_NONE = 0
    CERT_OPTIONAL = 1
    CERT_REQUIRED = 2


class VerifyFlags(IntFlag):
    VERIFY_DEFAULT = 0
    VERIFY_X509_STRICT = 0x20
    VERIFY_X509_TRUSTED_FIRST = 0x8000
    VERIFY_X509_PARTIAL_CHAIN = 0x80000


class Options(IntFlag):
    OP_NO_SSLv2 = 0
    OP_LEGACY_SERVER_CONNECT = 0x4
    OP_IGNORE_UNEXPECTED_EOF = 0x80
    OP_NO_TICKET = 0x4000
    OP_NO_COMPRESSION = 0x20000
    OP_NO_SSLv3 = 0x2000000
    OP_NO_TLSv1 = 0x4000000
    OP_NO_TLSv1_2 = 0x8000000
    OP_NO_TLSv1_1 = 0x10000000
    OP_NO_TLSv1_3 = 0x20000000
    OP_NO_RENEGOTIATION = 0x40000000


for _constants in _SSLMethod, VerifyMode, VerifyFlags, Options:
    globals().update(_constants.__members__)


class TLSVersion(IntEnum):
    MINIMUM_SUPPORTED = -2
    MAXIMUM_SUPPORTED = -1
    SSLv3 = 0x300
    TLSv1 = 0x301
    TLSv1_1 = 0x302
    TLSv1_2 = 0x303
    TLSv1_3 = 0x304


class Purpose(IntEnum):
    SERVER_AUTH = 1
    CLIENT_AUTH = 2


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise SSLError(
        "this sandbox has no TLS of its own: its host makes the HTTPS connections of urllib, "
        "http.client, requests and httpx, with the host's certificates"
    )


class SSLSocket:
    __init__ = _refuse


class SSLObject:
    __init__ = _refuse


class SSLSession:
    __init__ = _refuse


class MemoryBIO:
    __init__ = _refuse


class SSLContext:
    """Holds settings that have no effect."""

    options = Options(0)
    verify_flags = VerifyFlags.VERIFY_DEFAULT
    minimum_version = TLSVersion.TLSv1_2
    maximum_version = TLSVersion.MAXIMUM_SUPPORTED
    post_handshake_auth = False
    hostname_checks_common_name = False
    keylog_filename = None

    def __init__(self, protocol: int = _SSLMethod.PROTOCOL_TLS_CLIENT) -> None:
        self.protocol = protocol
        self.check_hostname = True
        self.verify_mode = VerifyMode.CERT_REQUIRED

    def _leave_to_host(self, *args: object, **kwargs: object) -> None:
        """Has no effect: the host's settings apply."""

    load_default_certs = load_verify_locations = set_default_verify_paths = _leave_to_host
    set_alpn_protocols = set_ciphers = _leave_to_host
    load_cert_chain = wrap_bio = wrap_socket = _refuse


def create_default_context(
    purpose: Purpose = Purpose.SERVER_AUTH, **authorities: Any
) -> SSLContext:
    return SSLContext()


def _create_unverified_context(*args: object, **kwargs: object) -> SSLContext:
    return SSLContext()


_create_default_https_context = create_default_context
_create_stdlib_context = _create_unverified_context
get_server_certificate = _refuse
