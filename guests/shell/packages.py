"""How each GNU package is configured, and what make is asked for."""

from pathlib import Path

from builder import sources, words

from . import autotools, toolchain
from .autotools import Package

# The last lines are what configure would learn by running a program, and guesses wrong.
GNULIB = words("""
    --disable-nls --disable-dependency-tracking --disable-threads --enable-cross-guesses=risky
    --with-included-regex --without-selinux --disable-acl --disable-xattr
    am_cv_func_iconv=no ac_cv_header_sys_inotify_h=no ac_cv_header_sys_xattr_h=no
    gl_cv_func_getcwd_path_max=yes gl_cv_func_getcwd_abort_bug=no gl_cv_func_getcwd_null=yes
    gl_cv_func_working_mktime=no gl_cv_func_nanosleep=yes gl_cv_func_sleep_works=yes
    ac_cv_func_malloc_0_nonnull=yes ac_cv_func_realloc_0_nonnull=yes ac_cv_func_chown_works=yes
    gl_cv_func_memchr_works=yes gl_cv_func_strstr_linear=yes gl_cv_func_memmem_works_fast=yes
    gl_cv_func_working_strerror=yes gl_cv_func_strerror_0_works=yes gl_cv_func_tzset_clobber=no
    gl_cv_func_strtod_works=yes gl_cv_func_strtold_works=yes gl_cv_func_realpath_works=yes
    gl_cv_func_fflush_stdin=yes gl_cv_func_printf_enomem=yes gl_cv_func_printf_directive_n=yes
    gl_cv_func_printf_directive_lc=yes gl_cv_func_printf_directive_b=yes
    gl_cv_func_printf_directive_uppercase_b=yes gl_cv_func_printf_sizes_c23=yes
    gl_cv_func_printf_flag_alt_precision_zero=yes gl_cv_func_printf_infinite_long_double=yes
    gl_cv_func_printf_directive_a=yes gl_cv_func_free_preserves_errno=yes
""")

# Job control is where pipefail and PIPESTATUS live, and readline is what compgen needs.
BASH = words("""
    --without-bash-malloc --disable-nls --disable-net-redirections --enable-job-control
    CC_FOR_BUILD=cc CFLAGS_FOR_BUILD=-std=gnu17 am_cv_func_iconv=no
    bash_cv_job_control_missing=present bash_cv_wexitstatus_offset=8 bash_cv_signal_vintage=posix
    bash_cv_sys_named_pipes=present bash_cv_dev_fd=standard bash_cv_dev_stdin=present
    bash_cv_getcwd_malloc=yes bash_cv_func_sigsetjmp=present bash_cv_printf_a_format=yes
    bash_cv_unusable_rtsigs=no bash_cv_wcwidth_broken=no bash_cv_termcap_lib=gnutermcap
    bash_cv_getenv_redef=yes bash_cv_must_reinstall_sighandlers=no bash_cv_mail_dir=/var/mail
    bash_cv_func_strtoimax=no bash_cv_ulimit_maxfds=no ac_cv_func_strcoll_works=yes
    ac_cv_func_chown_works=yes ac_cv_func_working_mktime=yes ac_cv_func_sbrk=no
""")

GAWK = words("""
    --disable-nls --disable-dependency-tracking --disable-extensions --disable-mpfr --disable-pma
    --without-readline am_cv_func_iconv=no ac_cv_func_working_mktime=yes
""")

# These need another user, a terminal, a disk or a shared library.
NOT_IN_COREUTILS = "chcon,chroot,hostid,pinky,runcon,stdbuf,uptime,users,who"

BUILT_SOURCES = ("--eval=sources: $$(BUILT_SOURCES)", "--eval=.SECONDEXPANSION:")

PACKAGES = {
    "coreutils": Package(
        (
            *GNULIB,
            *words("--disable-libcap --without-libgmp --without-openssl --without-linux-crypto"),
            "--enable-single-binary=symlinks",
            "--enable-install-program=arch,hostname",
            f"--enable-no-install-program={NOT_IN_COREUTILS}",
        ),
        [(*reversed(BUILT_SOURCES), "sources"), ("src/coreutils",)],
    ),
    "bash": Package(BASH, [("RM=true", "bash")]),
    "gawk": Package(GAWK, [("-C", "support"), ("gawk",)]),
    "grep": Package(
        (
            *GNULIB,
            "--enable-perl-regexp",
            "PCRE_CFLAGS=-DPCRE2_STATIC",
            "PCRE_LIBS=-lm",
            "pcre_cv_have_pcre2_compile=yes",
        ),
        [("-C", "lib"), ("-C", "src", "grep")],
    ),
    "sed": Package(GNULIB, [(*reversed(BUILT_SOURCES), "sources"), ("sed/sed",)]),
    "findutils": Package(
        GNULIB,
        [("-C", "gl/lib"), ("-C", "lib"), ("-C", "find", "find"), ("-C", "xargs", "xargs")],
    ),
    "diffutils": Package(GNULIB, [("-C", "lib"), ("-C", "src")]),
    "patch": Package((*GNULIB, "ac_cv_path_ED=ed"), [("-C", "lib"), ("-C", "src")]),
    "tar": Package(
        (*GNULIB, "--without-xattrs", "--without-posix-acls", "--with-rmt=/bin/rmt"),
        [("-C", "gnu"), ("-C", "lib"), ("-C", "src")],
    ),
    "gzip": Package(
        (*GNULIB, "DEFS=NO_ASM"),
        [("-C", "lib"), (*reversed(BUILT_SOURCES), "sources"), ("gzip",)],
    ),
}


def _configured(name: str) -> Path:
    options = PACKAGES[name].options
    shares = name != "coreutils" and GNULIB[-1] in options
    earlier = _configured("coreutils") if shares else None
    cc, headers = toolchain.compiler(), toolchain.headers()
    return autotools.configure(name, sources.unpack(name), options, cc, headers, earlier)


def planned(name: str) -> Path:
    return autotools.plan(name, _configured(name), PACKAGES[name].goals)
