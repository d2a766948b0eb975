/* A file is named after its key, and holds the content and then SHA-256(key, content). */
#include "kernels/opencl/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/sha.h>

enum {
    NAME_BYTES = 2 * OG_CL_CACHE_KEY_BYTES + 1,
    MAX_FILE_BYTES = 64 << 20,
    DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
};

static bool is_own(int descriptor, struct stat *status)
{
    return fstat(descriptor, status) == 0 && status->st_uid == geteuid();
}

static bool is_private(int descriptor, struct stat *status)
{
    return is_own(descriptor, status) && (status->st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

/* Closes the parent. Creates nothing in another user's directory, such as a home kept by sudo. */
static int descend(int parent, const char *name, int flags)
{
    struct stat status;

    if (parent < 0)
        return -1;
    if (is_own(parent, &status))
        mkdirat(parent, name, S_IRWXU);
    int child = openat(parent, name, DIRECTORY_FLAGS | flags);
    close(parent);
    return child;
}

static int open_user_caches(void)
{
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");

    if (caches != NULL && caches[0] == '/') {
        mkdir(caches, S_IRWXU);
        return open(caches, DIRECTORY_FLAGS);
    }
    return home != NULL && home[0] == '/' ? descend(open(home, DIRECTORY_FLAGS), ".cache", 0) : -1;
}

static int open_directory(void)
{
    struct stat status;
    int directory = descend(open_user_caches(), "ossl-gpu", O_NOFOLLOW);

    if (directory < 0 || is_private(directory, &status))
        return directory;
    close(directory);
    return -1;
}

static void name_of(const uint8_t *key, char name[NAME_BYTES])
{
    for (size_t i = 0; i < OG_CL_CACHE_KEY_BYTES; i++)
        snprintf(name + 2 * i, 3, "%02x", key[i]);
}

/* Drivers do not check a binary before they run it. */
static void checksum(const uint8_t *key, const uint8_t *content, size_t bytes,
                     uint8_t sum[SHA256_DIGEST_LENGTH])
{
    SHA256_CTX hash;

    SHA256_Init(&hash);
    SHA256_Update(&hash, key, OG_CL_CACHE_KEY_BYTES);
    SHA256_Update(&hash, content, bytes);
    SHA256_Final(sum, &hash);
}

static uint8_t *read_checked(int file, const uint8_t *key, size_t *bytes)
{
    uint8_t sum[SHA256_DIGEST_LENGTH];
    struct stat status;

    if (!is_private(file, &status) || !S_ISREG(status.st_mode) ||
        status.st_size <= SHA256_DIGEST_LENGTH || status.st_size > MAX_FILE_BYTES)
        return NULL;

    uint8_t *content = malloc(status.st_size);
    if (content != NULL && read(file, content, status.st_size) == status.st_size) {
        *bytes = status.st_size - sizeof(sum);
        checksum(key, content, *bytes, sum);
        if (memcmp(sum, content + *bytes, sizeof(sum)) == 0)
            return content;
    }
    free(content);
    return NULL;
}

uint8_t *og_cl_cache_read(const uint8_t key[OG_CL_CACHE_KEY_BYTES], size_t *bytes)
{
    char name[NAME_BYTES];
    int directory = open_directory();
    if (directory < 0)
        return NULL;

    name_of(key, name);
    int file = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close(directory);
    if (file < 0)
        return NULL;

    uint8_t *content = read_checked(file, key, bytes);
    close(file);
    return content;
}

/* Needs no fsync: what a crash cuts short fails its checksum. */
static bool write_and_close(int file, const uint8_t *key, const uint8_t *content, size_t bytes)
{
    uint8_t sum[SHA256_DIGEST_LENGTH];

    checksum(key, content, bytes, sum);
    bool written = write(file, content, bytes) == (ssize_t)bytes &&
                   write(file, sum, sizeof(sum)) == sizeof(sum);
    return close(file) == 0 && written;
}

void og_cl_cache_write(const uint8_t key[OG_CL_CACHE_KEY_BYTES], const uint8_t *content,
                       size_t bytes)
{
    char name[NAME_BYTES];
    char draft[NAME_BYTES];
    uint64_t unique = 0;

    if (getrandom(&unique, sizeof(unique), 0) != sizeof(unique))
        return;
    int directory = open_directory();
    if (directory < 0)
        return;

    name_of(key, name);
    snprintf(draft, sizeof(draft), "draft-%016" PRIx64, unique);
    int file = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file >= 0 && !(write_and_close(file, key, content, bytes) &&
                       renameat(directory, draft, directory, name) == 0))
        unlinkat(directory, draft, 0);
    close(directory);
}
