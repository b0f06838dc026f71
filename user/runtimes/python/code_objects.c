#include "runtimes/python/code_objects.h"

#include <sys/param.h>

#include "base/guard.h"
#include "base/memory.h"
#include "runtimes/python/strings.h"
#include "target/proc.h"

enum {
    NO_LINE_IN_3_10 = -128,
    /* The kinds of entry in the table of 3.11 and later. Those below 10 stay on the same line. */
    ENTRY_ONE_LINE = 10,
    ENTRY_NO_COLUMNS = 13,
    ENTRY_LONG = 14,
    ENTRY_NO_LINE = 15,
    ENTRY_START = 0x80,
    MORE_FOLLOWS = 0x40
};

static uint32_t checked(int64_t line)
{
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

/* Each pair tells how many bytes further on the line changes, and by how much. */
static uint32_t line_in_3_9(struct python_bytes table, int64_t line, uint64_t offset)
{
    uint64_t start = 0;
    for (size_t i = 0; i + 1 < table.size && (start += table.start[i]) <= offset; i += 2)
        line += (int8_t)table.start[i + 1];
    return checked(line);
}

/* Each pair gives the length of a stretch of bytes, and how its line differs from the last. */
static uint32_t line_in_3_10(struct python_bytes table, int64_t line, uint64_t offset)
{
    uint64_t end = 0;
    for (size_t i = 0; i + 1 < table.size; i += 2) {
        int change = table.start[i + 1] > INT8_MAX ? table.start[i + 1] - 256 : table.start[i + 1];
        line += change == NO_LINE_IN_3_10 ? 0 : change;
        if ((end += table.start[i]) > offset)
            return change == NO_LINE_IN_3_10 ? 0 : checked(line);
    }
    return 0;
}

/* Six bits to a byte, lowest first, and the sign in the lowest bit of all. */
static int64_t signed_number_at(struct python_bytes table, size_t index)
{
    uint64_t value = 0;
    for (unsigned shift = 0; index < table.size && shift < 36; shift += 6) {
        value |= (uint64_t)(table.start[index] & (MORE_FOLLOWS - 1)) << shift;
        if (!(table.start[index++] & MORE_FOLLOWS))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Only an entry's first byte has its top bit set. It holds the kind, and how many instructions it covers. */
static uint32_t line_in_3_11(struct python_bytes table, int64_t line, uint64_t instruction)
{
    uint64_t end = 0;
    for (size_t i = 0; i < table.size; i++) {
        if (!(table.start[i] & ENTRY_START))
            continue;
        unsigned kind = table.start[i] >> 3 & 15;
        if (kind == ENTRY_NO_COLUMNS || kind == ENTRY_LONG)
            line += signed_number_at(table, i + 1);
        else if (kind > ENTRY_ONE_LINE && kind < ENTRY_NO_COLUMNS)
            line += kind - ENTRY_ONE_LINE;
        if ((end += (table.start[i] & 7U) + 1) > instruction)
            return kind == ENTRY_NO_LINE ? 0 : checked(line);
    }
    return 0;
}

uint32_t python_line_of(unsigned minor, struct python_bytes table, int64_t first_line, uint32_t instruction)
{
    if (minor > 10)
        return line_in_3_11(table, first_line, instruction);
    return (minor == 9 ? line_in_3_9 : line_in_3_10)(table, first_line, 2ULL * instruction);
}

static uint64_t word_in(struct python_bytes object, size_t offset)
{
    uint64_t word = 0;
    if (offset + sizeof(word) <= object.size)
        memcpy(&word, object.start + offset, sizeof(word));
    return word;
}

char *python_text_of(const struct python_layout *layout, struct python_bytes object)
{
    uint64_t length = word_in(object, layout->object_length);
    struct python_string_form form =
        python_string_form(layout, (uint32_t)word_in(object, layout->object_length + PYTHON_AFTER_HASH));
    if (!form.width || length > INT32_MAX || form.offset > object.size)
        return NULL;
    size_t count = MIN(length, (object.size - form.offset) / form.width);
    char *text = xcalloc(count + 1, PYTHON_LONGEST_CHARACTER), *out = text;
    for (size_t i = 0; i < count; i++)
        out = python_append_character(out, object.start + form.offset, form.width, i);
    strcpy(out, count < length ? "..." : "");
    return text;
}

/* BPF cannot copy a page that is not in memory. Those hold the constants of the interpreter's own file. */
static struct python_bytes object_of(struct python_copy copy, const uint8_t *copied, pid_t pid, uint8_t *room,
                                     size_t room_size)
{
    if (copy.size)
        return (struct python_bytes){copied, MIN(copy.size, room_size)};
    size_t in_page = MIN(room_size, COPY_PAGE - copy.address % COPY_PAGE);
    size_t size = proc_read_memory(pid, copy.address, room, in_page);
    if (size == in_page && size < room_size)
        size += proc_read_memory(pid, copy.address + size, room + size, room_size - size);
    return (struct python_bytes){room, size};
}

static uint32_t line_of(const struct python_layout *layout, const struct python_code_record *code,
                        uint32_t instruction, pid_t pid)
{
    AUTO_FREE uint8_t *room = code->lines.size ? NULL : xcalloc(PYTHON_LONG_LINES, 1);
    struct python_bytes object = object_of(code->lines, code->lines_bytes, pid, room, PYTHON_LONG_LINES);
    size_t data = layout->object_length + PYTHON_AFTER_HASH, length = word_in(object, layout->object_length);
    /* In 3.9 the table's end means that the last line goes on, so only a whole one will do. */
    if (instruction == INSTRUCTION_UNKNOWN || object.size < data ||
        (layout->minor == 9 && length > object.size - data))
        return 0;
    struct python_bytes table = {object.start + data, MIN(length, object.size - data)};
    return python_line_of(layout->minor, table, code->first_line, instruction);
}

bool python_name_frame(const struct python_layout *layout, const struct python_code_record *code,
                       uint32_t instruction, pid_t pid, struct source_frame *frame)
{
    uint8_t room[PYTHON_FILE_ROOM];
    AUTO_FREE char *name =
        python_text_of(layout, object_of(code->name, code->name_bytes, pid, room, PYTHON_NAME_ROOM));
    AUTO_FREE char *file =
        python_text_of(layout, object_of(code->file, code->file_bytes, pid, room, PYTHON_FILE_ROOM));
    if (!name || !file)
        return false;
    /* From 3.13 this stands between a constructor and its caller, and tracebacks leave it out too. */
    bool is_trampoline = strcmp(file, "__init__") == 0 && strcmp(name, file) == 0;
    *frame = is_trampoline
                 ? (struct source_frame){0}
                 : (struct source_frame){TAKE(name), TAKE(file), line_of(layout, code, instruction, pid)};
    return true;
}
