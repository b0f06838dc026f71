#include "binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "binary/bounds.h"

enum {
    MIN_BUILD_ID_BYTES = 2,
    MAX_BUILD_ID_BYTES = 64
};

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

char *build_id_text(const uint8_t *bytes, size_t size)
{
    if (size < MIN_BUILD_ID_BYTES || size > MAX_BUILD_ID_BYTES)
        size = 0;
    char *text = xcalloc(2 * size + 1, 1);
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    return text;
}

/* Before libelf sees the file, since it allocates for as many sections as the header claims. */
static int check_header(const GElf_Ehdr *header, const char *name)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        (header->e_machine != EM_X86_64 && header->e_machine != EM_AARCH64))
        return fail(-ENOEXEC, "%s is neither a 64-bit x86 nor an arm64 file", name);
    if ((header->e_shoff && !header->e_shnum) || header->e_phnum == PN_XNUM)
        return fail(-EFBIG, "%s has more than 65,000 sections or segments", name);
    return 0;
}

/* libelf loads these whole, and a sparse file can claim any size. */
static bool has_plausible_metadata(const struct elf_file *file)
{
    uint64_t total = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header))
            return false;
        if (header.sh_type == SHT_STRTAB && (header.sh_flags & SHF_COMPRESSED))
            return false;
        if (header.sh_type == SHT_STRTAB || header.sh_type == SHT_NOTE || header.sh_type == SHT_RELA)
            total += MIN(header.sh_size, MAX_METADATA_BYTES);
    }
    GElf_Phdr segment;
    for (int i = 0; i < file->header.e_phnum && gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_NOTE)
            total += MIN(segment.p_filesz, MAX_METADATA_BYTES);
    return total < MAX_METADATA_BYTES;
}

static int begin(struct elf_file *file, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    if (elf_file_read(file, 0, &file->header, sizeof(file->header)) != sizeof(file->header) ||
        memcmp(file->header.e_ident, ELFMAG, SELFMAG) != 0)
        return fail(-ENOEXEC, "%s is not an ELF file", name);
    TRY(check_header(&file->header, name));
    file->elf = file->image ? elf_memory((char *)file->image, file->image_size)
                            : elf_begin(file->fd, ELF_C_READ, NULL);
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF)
        return fail(-ENOEXEC, "%s is a damaged ELF file", name);
    if (!has_plausible_metadata(file))
        return fail(-EFBIG, "%s is damaged, or has over 2 GiB of tables and notes", name);
    const void *id = NULL;
    ssize_t id_size = dwelf_elf_gnu_build_id(file->elf, &id);
    file->build_id = build_id_text(id, id_size > 0 ? (size_t)id_size : 0);
    return 0;
}

static struct elf_file *begin_or_close(struct elf_file *file, const char *name)
{
    int result = begin(file, name);
    if (result == 0)
        return file;
    elf_file_close(file);
    errno = -result;
    return NULL;
}

struct elf_file *elf_file_open(int fd, const char *name)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
        errno = fail(ENOEXEC, "%s is not a regular file", name);
        return NULL;
    }
    int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own_fd < 0) {
        errno = -fail_errno("cannot keep %s open", name);
        return NULL;
    }
    struct elf_file *file = NEW(struct elf_file);
    file->fd = own_fd;
    return begin_or_close(file, name);
}

struct elf_file *elf_file_open_memory(const void *image, size_t size, const char *name)
{
    struct elf_file *file = NEW(struct elf_file);
    *file = (struct elf_file){.fd = -1, .image = xmemdup(image, size), .image_size = size};
    return begin_or_close(file, name);
}

struct elf_file *elf_file_reopen(const struct elf_file *file, const char *name)
{
    return file->image ? elf_file_open_memory(file->image, file->image_size, name)
                       : elf_file_open(file->fd, name);
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    close_guard(&file->fd);
    free(file->image);
    free(file->build_id);
    free(file);
}

size_t elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t size)
{
    if (file->image) {
        if (offset >= file->image_size)
            return 0;
        size = MIN(size, file->image_size - offset);
        memcpy(bytes, file->image + offset, size);
        return size;
    }
    ssize_t count = TEMP_FAILURE_RETRY(pread(file->fd, bytes, size, (off_t)offset));
    return count > 0 ? (size_t)count : 0;
}

bool elf_file_next_section(const struct elf_file *file, struct section *section)
{
    size_t names_index;
    if (elf_getshdrstrndx(file->elf, &names_index) < 0)
        return false;
    while ((section->handle = elf_nextscn(file->elf, section->handle))) {
        if (!gelf_getshdr(section->handle, &section->header) || section->header.sh_type == SHT_NOBITS ||
            !section->header.sh_size)
            continue;
        section->name = strings_at(elf_file_strings(file, names_index), section->header.sh_name);
        return true;
    }
    return false;
}

bool elf_file_find_section(const struct elf_file *file, const char *name, struct section *section)
{
    for (*section = (struct section){0}; elf_file_next_section(file, section);)
        if (strcmp(section->name, name) == 0)
            return true;
    return false;
}

bool elf_file_find_section_of_type(const struct elf_file *file, unsigned type, struct section *section)
{
    for (*section = (struct section){0}; elf_file_next_section(file, section);)
        if (section->header.sh_type == type)
            return true;
    return false;
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
    struct section section;
    return elf_file_find_section(file, name, &section);
}

Elf_Data *section_data(const struct section *section)
{
    if (section->header.sh_size > MAX_SECTION_BYTES || (section->header.sh_flags & SHF_COMPRESSED))
        return NULL;
    Elf_Data *data = elf_getdata(section->handle, NULL);
    return data && data->d_buf && data->d_size ? data : NULL;
}

bool elf_file_find_strings(const struct elf_file *file, const struct section *table, GElf_Shdr *strings)
{
    return table->header.sh_size <= MAX_SECTION_BYTES && !(table->header.sh_flags & SHF_COMPRESSED) &&
           gelf_getshdr(elf_getscn(file->elf, table->header.sh_link), strings) &&
           strings->sh_type == SHT_STRTAB && strings->sh_size <= MAX_SECTION_BYTES;
}

char *elf_file_read_string(const struct elf_file *file, const GElf_Shdr *strings, uint64_t offset)
{
    char text[MAX_SYMBOL_NAME_BYTES];
    size_t size = offset < strings->sh_size ? elf_file_read(file, strings->sh_offset + offset, text,
                                                            MIN(strings->sh_size - offset, sizeof(text)))
                                            : 0;
    return xstrdup(size && memchr(text, 0, size) ? text : "");
}

struct strings elf_file_strings(const struct elf_file *file, size_t section_index)
{
    struct section section = {.handle = elf_getscn(file->elf, section_index)};
    if (!gelf_getshdr(section.handle, &section.header) || section.header.sh_type != SHT_STRTAB)
        return (struct strings){0};
    const Elf_Data *data = section_data(&section);
    if (!data || ((const char *)data->d_buf)[data->d_size - 1])
        return (struct strings){0};
    return (struct strings){data->d_buf, data->d_size};
}

const char *strings_at(struct strings strings, size_t offset)
{
    return offset < strings.size ? strings.text + offset : "";
}
