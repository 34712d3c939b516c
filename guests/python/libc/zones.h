/* What musl's reader of time zones needs, in place of musl's private headers. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LOCK(lock)
#define UNLOCK(lock)
#define weak_alias(old, new) extern __typeof(old) new __attribute__((alias(#old)))
#define __munmap(content, size) unmap_file(content)

static const struct {
    int secure;
} libc;

int __month_to_secs(int month, int is_leap);
long long __year_to_secs(long long year, int *is_leap);

static void *__libc_malloc(size_t size) {
    return malloc(size);
}

static void unmap_file(void *content) {
    free(content);
}

static const unsigned char *__map_file(const char *path, size_t *size) {
    struct stat status;
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY) : -1;
    if (fd < 0)
        return NULL;
    *size = (size_t)status.st_size;
    unsigned char *content = malloc(*size);
    if (content && pread(fd, content, *size, 0) != status.st_size) {
        free(content);
        content = NULL;
    }
    close(fd);
    return content;
}
