/* Built against the shell's C library. Opens its first argument, and does what the others say. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* A word is VERB[:TYPE[:START:LENGTH]], where the type is r, w or u. */
static int act(int fd, const char *path, const char *word) {
    char verb[16] = "", type = 'u';
    long long start = 0, length = 0;
    // NOLINTNEXTLINE(cert-err34-c, bugprone-unchecked-string-to-number-conversion)
    (void)sscanf(word, "%15[a-z]:%c:%lld:%lld", verb, &type, &start, &length);
    int which = type == 'r' ? 0 : type == 'w' ? 1 : 2;
    int whole = (int[]){LOCK_SH, LOCK_EX, LOCK_UN}[which];
    struct flock range = {(short[]){F_RDLCK, F_WRLCK, F_UNLCK}[which], SEEK_SET, start, length, 0};
    if (!strcmp(verb, "set") || !strcmp(verb, "wait"))
        return fcntl(fd, *verb == 's' ? F_SETLK : F_SETLKW, &range);
    if (!strcmp(verb, "own"))
        return fcntl(fd, F_OFD_SETLK, &range);
    if (!strcmp(verb, "flock") || !strcmp(verb, "flockwait"))
        return flock(fd, verb[5] ? whole : whole | LOCK_NB);
    if (!strcmp(verb, "reopen"))
        return close(open(path, O_RDONLY));
    if (!strcmp(verb, "flags"))
        return printf("%d ", (fcntl(open(path, O_WRONLY | O_SYNC), F_GETFL) & O_SYNC) == O_SYNC);
    if (strcmp(verb, "test") != 0)
        return system(word); // NOLINT(cert-env33-c, bugprone-command-processor)
    int result = fcntl(fd, F_GETLK, &range);
    printf("%c:%lld:%lld ", "rwu"[range.l_type], (long long)range.l_start, (long long)range.l_len);
    return result;
}

int main(int argc, char **argv) {
    int fd = strcmp(argv[1], "-") ? open(argv[1], O_RDWR | O_CREAT | O_CLOEXEC, 0644) : 0;
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int i = 2; i < argc; i++)
        if (act(fd, argv[1], argv[i]) < 0)
            printf("%s ", errno == EAGAIN ? "busy" : strerror(errno));
    return 0;
}
