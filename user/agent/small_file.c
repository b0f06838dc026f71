#include "agent/small_file.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/guard.h"
#include "base/text.h"
#include "base/units.h"
#include "base/vector.h"

enum {
    SECRET_LIMIT = 16384
};

char *small_file_read(const char *path, size_t limit, size_t *size)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t capacity = 4096;
    AUTO_FREE char *bytes = xreallocarray(NULL, capacity, 1);
    ssize_t got = -1;
    for (*size = 0; fd >= 0 && (got = read(fd, bytes + *size, capacity - *size)) > 0;) {
        *size += got;
        if (*size > limit)
            return fail(NULL, "%s is larger than %s", path, format_size((double)limit).text);
        bytes = vector_grown(bytes, &capacity, *size + 1, 1);
    }
    if (got < 0) {
        fail_errno("cannot read %s", path);
        return NULL;
    }
    bytes[*size] = '\0';
    return TAKE(bytes);
}

char *small_file_read_secret(const char *path)
{
    size_t size;
    AUTO_FREE char *text = small_file_read(path, SECRET_LIMIT, &size);
    if (!text)
        return NULL;
    size_t start = text_starts_with(text, "\ufeff") ? strlen("\ufeff") : 0;
    start += strspn(text + start, " \t\r\n");
    while (size > start && isspace((unsigned char)text[size - 1]))
        size--;
    bool valid = size > start;
    for (size_t i = start; i < size; i++)
        valid &= !iscntrl((unsigned char)text[i]);
    if (!valid)
        return fail(NULL, "%s must hold the secret alone, on one line", path);
    return xstrndup(text + start, size - start);
}
