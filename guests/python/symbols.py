"""What the interpreter offers to native libraries: Python's C API, and a list of libc.

The table takes each address through the real headers. wasm-ld would silently give the address 0 to
a function that was declared with another signature.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from builder import words, zig

_REAL = words("""
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1
    fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p
    log2 logb lrint lround modf nan nearbyint nextafter nexttoward pow remainder remquo rint round
    scalbln scalbn sin sincos sinh sqrt tan tanh tgamma trunc
""")
_COMPLEX = words("""
    cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp cimag clog conj cpow cproj
    creal csin csinh csqrt ctan ctanh
""")
_CLASSES = words("alnum alpha blank cntrl digit graph lower print punct space upper xdigit")

# These take no flag or struct in which Emscripten's libc differs.
SHARED = [
    *(name + width for name in _REAL + _COMPLEX for width in ("", "f", "l")),
    *(f"is{wide}{name}{end}" for name in _CLASSES for wide in ("", "w") for end in ("", "_l")),
    *words("""
        j0 j1 jn y0 y1 yn lgamma_r lgammaf_r signgam finite feclearexcept fegetenv fegetround
        feholdexcept feraiseexcept fesetenv fesetround fetestexcept feupdateenv

        malloc calloc realloc reallocarray free aligned_alloc posix_memalign malloc_usable_size
        abort exit _exit _Exit atexit getenv setenv unsetenv putenv environ abs labs llabs div ldiv
        lldiv atof atoi atol atoll strtod strtof strtold strtol strtoll strtoul strtoull strtoimax
        strtoumax strtod_l strtof_l strtold_l qsort bsearch rand srand rand_r random srandom drand48
        lrand48 srand48 getentropy sysconf getpagesize getpid getuid geteuid getgid getegid
        sched_yield __assert_fail

        memchr memcmp memcpy memccpy memmem memmove mempcpy memrchr memset bcmp bzero explicit_bzero
        ffs stpcpy stpncpy strcasecmp strcasestr strcat strchr strchrnul strcmp strcoll strcoll_l
        strcpy strcspn strdup strerror strerror_r strlcat strlcpy strlen strncasecmp strncat strncmp
        strncpy strndup strnlen strpbrk strrchr strsep strspn strstr strtok strtok_r strxfrm
        strxfrm_l isascii toascii tolower toupper tolower_l toupper_l __ctype_get_mb_cur_max
        basename dirname fnmatch htonl htons ntohl ntohs

        btowc wctob mblen mbrlen mbrtowc mbsinit mbsnrtowcs mbsrtowcs mbstowcs mbtowc wcrtomb
        wcsnrtombs wcsrtombs wcstombs wctomb wcscat wcschr wcscmp wcscoll wcscoll_l wcscpy wcslen
        wcsncmp wcsncpy wcsrchr wcsstr wcstod wcstof wcstol wcstold wcstoll wcstoul wcstoull wcsxfrm
        wcsxfrm_l wcwidth wmemchr wmemcmp wmemcpy wmemmove wmemset towlower towupper towlower_l
        towupper_l iswctype iswctype_l wctype wctype_l swprintf vswprintf iconv iconv_open
        iconv_close setlocale localeconv newlocale freelocale duplocale uselocale nl_langinfo

        stdin stdout stderr fopen fdopen freopen fmemopen open_memstream fclose fflush fread fwrite
        fgetc fgets fputc fputs getc getchar putc putchar puts ungetc getc_unlocked getline getdelim
        fgetwc fputwc getwc ungetwc fseek fseeko ftell ftello rewind feof ferror clearerr fileno
        setbuf setvbuf perror printf fprintf sprintf snprintf asprintf dprintf vprintf vfprintf
        vsprintf vsnprintf vasprintf scanf fscanf sscanf vfscanf vsscanf

        read write readv writev pread pwrite close lseek dup dup2 fsync fdatasync ftruncate truncate
        isatty access chdir getcwd chmod fchmod umask mkdir rmdir link symlink readlink realpath
        rename remove unlink utime opendir closedir rewinddir

        time difftime gmtime localtime strftime strftime_l strptime asctime ctime nanosleep usleep
        sleep timespec_get

        pthread_create pthread_join pthread_detach pthread_self pthread_equal pthread_once
        pthread_key_create pthread_key_delete pthread_getspecific pthread_setspecific
        pthread_attr_init pthread_attr_destroy pthread_attr_setstacksize pthread_attr_setdetachstate
        pthread_mutex_init pthread_mutex_destroy pthread_mutex_lock pthread_mutex_trylock
        pthread_mutex_unlock pthread_mutexattr_init pthread_mutexattr_destroy
        pthread_mutexattr_settype pthread_cond_init pthread_cond_destroy pthread_cond_signal
        pthread_cond_broadcast pthread_cond_wait pthread_cond_timedwait pthread_condattr_init
        pthread_condattr_destroy pthread_rwlock_init pthread_rwlock_destroy pthread_rwlock_rdlock
        pthread_rwlock_wrlock pthread_rwlock_tryrdlock pthread_rwlock_trywrlock
        pthread_rwlock_unlock
    """),
]

# Only for libraries that were built against the guest's own libc. src/native/emscripten.c has most
# of them for wheels.
ONLY_OURS = words("""
    open openat creat fcntl stat lstat fstat fstatat readdir utimes utimensat clock clock_gettime
    clock_getres gettimeofday gmtime_r localtime_r mktime timegm pthread_condattr_setclock
    _CLOCK_MONOTONIC _CLOCK_REALTIME statvfs fchmodat unlinkat fdopendir pathconf
""")

# No header declares these. The compiler calls most of them by itself.
_QUAD, _WIDE = "long double", "__int128"
_UNDECLARED = {
    f"{_QUAD} @({_QUAD}, {_QUAD})": "__addtf3 __subtf3 __multf3 __divtf3",
    f"int @({_QUAD}, {_QUAD})": "__eqtf2 __netf2 __lttf2 __letf2 __gttf2 __getf2 __unordtf2",
    f"{_QUAD} @(float)": "__extendsftf2",
    f"{_QUAD} @(double)": "__extenddftf2",
    f"{_QUAD} @(int)": "__floatsitf __floatunsitf",
    f"{_QUAD} @(long long)": "__floatditf __floatunditf",
    f"{_QUAD} @({_WIDE})": "__floattitf __floatuntitf __fixtfti __fixunstfti",
    f"{_QUAD} @({_QUAD}, int)": "__powitf2",
    f"float @({_QUAD})": "__trunctfsf2 __floattisf __floatuntisf",
    f"double @({_QUAD})": "__trunctfdf2 __floattidf __floatuntidf",
    f"int @({_QUAD})": "__fixtfsi __fixunstfsi",
    f"long long @({_QUAD})": "__fixtfdi __fixunstfdi",
    f"{_WIDE} @({_WIDE}, {_WIDE})": "__multi3 __divti3 __udivti3 __modti3 __umodti3",
    f"{_WIDE} @({_WIDE}, {_WIDE}, int *)": "__muloti4 __udivmodti4",
    f"{_WIDE} @({_WIDE}, int)": "__ashlti3 __ashrti3 __lshrti3",
    f"{_WIDE} @(float)": "__fixsfti __fixunssfti",
    f"{_WIDE} @(double)": "__fixdfti __fixunsdfti",
    "float @(float, int)": "__powisf2",
    "double @(double, int)": "__powidf2",
    "float @(int)": "__extendhfsf2",
    "int @(float)": "__truncsfhf2",
    "int @(double)": "__truncdfhf2",
    "_Complex float @(float, float, float, float)": "__mulsc3 __divsc3",
    "_Complex double @(double, double, double, double)": "__muldc3 __divdc3",
    f"_Complex {_QUAD} @({_QUAD}, {_QUAD}, {_QUAD}, {_QUAD})": "__multc3 __divtc3",
    "int @(void *, void *, void *)": "__cxa_atexit",
    "int *@(void)": "__errno_location",
    "void *@(size_t, size_t)": "memalign",
    "void @(void *, size_t, size_t, void *, void *)": "qsort_r",
    "void @(void)": "__stack_chk_fail",
    "int @": "__stack_chk_guard errno",
}

_OURS = {name: f"native_{name}" for name in words("dlopen dlsym dlclose dlerror")}

_HEADERS = words("""
    Python.h datetime.h frameobject.h marshal.h structmember.h arpa/inet.h assert.h complex.h
    ctype.h dirent.h fcntl.h fenv.h fnmatch.h iconv.h inttypes.h langinfo.h libgen.h locale.h
    malloc.h pthread.h sched.h strings.h sys/random.h sys/stat.h sys/time.h sys/uio.h time.h utime.h
    wctype.h
    sys/statvfs.h
""")
_INCLUDES = "".join(f"#include <{name}>\n" for name in _HEADERS)

# They are for a program that starts an interpreter, or take structs that 3.14 has changed.
_NOT_OFFERED = re.compile(
    r"Py_(Bytes|Run|Frozen)?Main|.*(Pre|Py|From)Config|Py_PreInitialize|_?PyMonitoring"
    r"|PyUnstable_.*Perf"
)


def _defined_in(archive: Path) -> set[str]:
    """The names in an archive's index."""
    data = archive.read_bytes()
    index = data[68 : 68 + int(data[56:66])]
    return set(index[4 + 4 * int.from_bytes(index[:4], "big") :].decode().split("\0"))


def _python_api(out: Path, cc: zig.Toolchain, flags: Sequence[str], core: Path) -> list[str]:
    (out / "api.c").write_text(_INCLUDES)
    marks = [f"-DPyAPI_{kind}(type)=@" for kind in ("FUNC", "DATA")]
    text = cc.run("cc", *cc.flags, *flags, *marks, "-E", out / "api.c")
    declared = set(re.findall(r"@[^;@]*?\b(_?Py\w+)\s*[(\[;)]", text))
    return [name for name in declared & _defined_in(core) if not _NOT_OFFERED.match(name)]


def write_table(out: Path, cc: zig.Toolchain, flags: Sequence[str], core: Path) -> list[str]:
    """Writes out/table.c, and returns the names that it offers to wheels."""
    targets = {name: name for name in (*_python_api(out, cc, flags, core), *SHARED, *ONLY_OURS)}
    targets |= _OURS
    lines = [_INCLUDES, '#include "symbols.h"']
    for declaration, names in _UNDECLARED.items():
        for name in names.split():
            targets[name] = f"undeclared_{name}"
            lines.append(f'extern {declaration.replace("@", targets[name])} __asm__("{name}");')
    lines.append("const native_symbol native_symbols[] = {")
    lines += [
        f'{{"{name}", (const void *)&{target}, {int(name in ONLY_OURS)}}},'
        for name, target in sorted(targets.items())
    ]
    lines += ["};", f"const size_t native_symbol_count = {len(targets)};\n"]
    (out / "table.c").write_text("\n".join(lines))
    return [name for name in targets if name not in ONLY_OURS]


def shims_in(files: Iterable[Path]) -> list[str]:
    return [
        name
        for file in files
        for name in re.findall(r"\bOFFER(?:_AS|_SHIM)?\((\w+)", file.read_text())
    ]
