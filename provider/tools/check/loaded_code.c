#include "tools/check/loaded_code.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/crypto.h>

#include "tools/check/process.h"
#include "tools/check/scratch.h"

enum {
    LONGEST_NAME = 32,
    FIELDS_BEFORE_PATH = 5,
};

/* What one file's dynamic symbols say. */
struct linkage {
    bool calls_rsa_directly, calls_providers;
    bool exports_openssl, is_provider;
    uintptr_t environ_offset;
};

struct image {
    const char *bytes;
    size_t length;
};

/* NULL unless the image has that many bytes there, aligned for any of ELF's structures. */
static const void *part_of(struct image image, uint64_t offset, uint64_t length)
{
    return offset % sizeof(ElfW(Addr)) == 0 && offset <= image.length &&
                   length <= image.length - offset
               ? image.bytes + offset
               : NULL;
}

static bool is_one_of(const char *name, const char *list)
{
    char word[LONGEST_NAME + 3];

    snprintf(word, sizeof(word), " %.*s ", LONGEST_NAME, name);
    return strstr(list, word) != NULL;
}

static void note_symbol(struct linkage *linkage, const char *name, const ElfW(Sym) * symbol)
{
    if (symbol->st_shndx == SHN_UNDEF) {
        linkage->calls_rsa_directly |=
            is_one_of(name, " RSA_sign RSA_private_encrypt RSA_private_decrypt ");
        linkage->calls_providers |= is_one_of(
            name, " SSL_new EVP_PKEY_sign EVP_PKEY_decrypt EVP_DigestSign EVP_DigestSignFinal "
                  "EVP_SignFinal EVP_SignFinal_ex CMS_sign PKCS7_sign X509_sign ");
        return;
    }
    linkage->exports_openssl |= strcmp(name, "OSSL_PROVIDER_load") == 0;
    linkage->is_provider |= strcmp(name, "OSSL_provider_init") == 0;
    if (strcmp(name, "__environ") == 0)
        linkage->environ_offset = symbol->st_value;
}

static struct linkage read_linkage(struct image image, const ElfW(Ehdr) * header)
{
    const ElfW(Shdr) *sections =
        part_of(image, header->e_shoff, header->e_shnum * sizeof(*sections));
    struct linkage linkage = {0};

    for (size_t i = 0; sections != NULL && i < header->e_shnum; i++) {
        const ElfW(Sym) *symbols = part_of(image, sections[i].sh_offset, sections[i].sh_size);
        if (sections[i].sh_type != SHT_DYNSYM || symbols == NULL ||
            sections[i].sh_link >= header->e_shnum)
            continue;
        for (size_t j = 0; j < sections[i].sh_size / sizeof(*symbols); j++) {
            uint64_t name = sections[sections[i].sh_link].sh_offset + symbols[j].st_name;
            if (name < image.length && memchr(image.bytes + name, 0, image.length - name) != NULL)
                note_symbol(&linkage, image.bytes + name, &symbols[j]);
        }
    }
    return linkage;
}

/* Every copy of OpenSSL or of a fork of it, stripped or not, names the variable for its processor.
 */
static bool contains_openssl(struct image image)
{
    static const char *const marks[] = {"ia32cap", "armcap", "ppccap"};

    for (size_t i = 0; i < sizeof(marks) / sizeof(marks[0]); i++) {
        const char *mark = og_format("OPENSSL_%s", marks[i]);
        if (memmem(image.bytes, image.length, mark, strlen(mark) + 1) != NULL)
            return true;
    }
    return false;
}

static void judge_file(struct og_loaded_code *code, const char *path, struct image image,
                       uintptr_t start, bool is_program)
{
    const ElfW(Ehdr) *header = part_of(image, 0, sizeof(*header));
    const char *name = basename(path);
    const char *version = og_format(".so.%u", OPENSSL_version_major());

    if (header == NULL || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return;
    const struct linkage linkage = read_linkage(image, header);
    if (code->environ_address == 0 && linkage.environ_offset != 0)
        code->environ_address = linkage.environ_offset + (header->e_type == ET_DYN ? start : 0);
    code->has_libseccomp |= og_starts_with(name, "libseccomp.so");

    if (linkage.is_provider) {
        if (!og_starts_with(name, "gpu.so") && !og_starts_with(name, "legacy.so"))
            code->other_provider = path;
    } else if (og_starts_with(name, og_format("libcrypto%s", version))) {
        code->has_openssl = true;
    } else if (is_program && linkage.exports_openssl) {
        /* As in Node.js: the provider then binds to the program's copy. */
        code->has_openssl = code->signs_through_providers = true;
    } else if (contains_openssl(image)) {
        code->private_openssl = path;
    } else if (!og_starts_with(name, "libssl")) {
        code->signs_through_providers |= linkage.calls_providers;
        if (linkage.calls_rsa_directly && !linkage.calls_providers)
            code->direct_caller = path;
    }
}

static struct image map_file(const char *path)
{
    struct stat status;
    bool is_file = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    int file = is_file ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    void *bytes =
        file >= 0 ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;

    if (file >= 0)
        close(file);
    return bytes != MAP_FAILED ? (struct image){bytes, status.st_size} : (struct image){0};
}

/* Only root may open the very file that is mapped, even if it is deleted or out of sight. */
static void inspect_file(struct og_loaded_code *code, pid_t pid, const char *range,
                         const char *path)
{
    char *end = NULL;
    const uintptr_t start = strtoull(range, &end, 16);
    const char *mapped = og_format("/proc/%d/map_files/%lx-%llx", (int)pid, (unsigned long)start,
                                   strtoull(end + 1, NULL, 16));
    const char *readable = access(mapped, R_OK) == 0 ? mapped : path;
    const struct image image = map_file(readable);

    if (og_starts_with(basename(path), "gpu.so"))
        code->module = readable;
    if (image.bytes == NULL)
        return;
    judge_file(code, path, image, start,
               og_same_file(readable, og_format("/proc/%d/exe", (int)pid)));
    munmap((void *)image.bytes, image.length);
}

/* A loaded file's first mapping has the offset 0, and is private. */
bool og_inspect_code(pid_t pid, struct og_loaded_code *code)
{
    char *rest = (char *)og_read_process_file(pid, "maps", NULL);

    *code = (struct og_loaded_code){0};
    if (rest == NULL)
        return false;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        const char *fields[FIELDS_BEFORE_PATH];
        for (size_t i = 0; i < FIELDS_BEFORE_PATH; i++)
            fields[i] = strsep(&line, " ");
        const char *path = line != NULL ? line + strspn(line, " ") : "";
        if (path[0] == '/' && strchr(fields[1], 'p') != NULL && strtoull(fields[2], NULL, 16) == 0)
            inspect_file(code, pid, fields[0], path);
    }
    return true;
}
