/* Adds a thread's Python frames to its stack. Everything is read from outside, so nothing can go wrong in it.
 */
#include "runtimes/python/python.bpf.h"

enum {
    KNOWN_THREADS = 1 << 12
};

/* The state that each thread had last, by its id. It is checked at each use, so any entry may be wrong. */
SHARED_ARRAY(python_threads, __u64, KNOWN_THREADS);

__noinline int python_search_step(struct walk *walk)
{
    if (!walk)
        return true;
    struct python_walk *python = python_of(walk);
    return python_search_on(&python->memory, &python->layout, &python->search,
                            THREAD_POINTER(bpf_get_current_task_btf()));
}

static long search_threads(__u32 round, struct walk **walk)
{
    return is_true(python_search_step(*walk));
}

static __always_inline __u64 find_own_frame(struct walk *walk)
{
    struct python_walk *python = python_of(walk);
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 *known = array_at(&python_threads, (__u32)task->pid % KNOWN_THREADS);
    if (!known)
        return 0;
    __u64 frame =
        *known ? python_own_frame(&python->memory, &python->layout, *known, THREAD_POINTER(task)) : 0;
    python->search.thread = *known;
    if (frame)
        return frame;
    python->search = (struct python_search){python_word(&python->memory, python->layout.interpreters)};
    bpf_loop(PYTHON_MOST_LIST_STEPS, search_threads, &walk, 0);
    *known = python->search.frame ? python->search.thread : 0;
    return python->search.frame;
}

/* How wide a string's characters are is not known here, so the copy may reach past it, and off its page. */
static __always_inline void copy_object(struct python_copy *copy, __u8 *bytes, __u64 address, __u64 size,
                                        const __u64 room)
{
    copy->address = address;
    barrier_var(size);
    if (size > room)
        size = room;
    if (bpf_probe_read_user(bytes, size, (void *)address) != 0) {
        size = COPY_PAGE - address % COPY_PAGE;
        barrier_var(size);
        if (size > room || bpf_probe_read_user(bytes, size, (void *)address) != 0)
            size = 0;
    }
    copy->size = size;
}

static __always_inline struct python_code_record *begin_code(__u64 address, __u64 size, const __u64 room)
{
    struct python_code_record *record = bpf_ringbuf_reserve(&stack_ring, sizeof(*record) + room, 0);
    if (record)
        copy_object(&record->lines, record->lines_bytes, address, size, room);
    return record;
}

/* Returns whether there was room. */
__noinline int python_send_code(struct walk *walk, __u64 reference)
{
    if (!walk)
        return false;
    struct globals *globals = array_at(&global_state, 0);
    if (!globals)
        return false;
    struct python_walk *python = python_of(walk);
    const struct python_code *code = &python->frame.code;
    __u64 header = python->layout.object_length + 16;
    __u64 size = header + python_word(&python->memory, code->lines + python->layout.object_length);
    struct python_code_record *record = size <= PYTHON_SHORT_LINES
                                            ? begin_code(code->lines, size, PYTHON_SHORT_LINES)
                                            : begin_code(code->lines, size, PYTHON_LONG_LINES);
    if (!record) {
        count_lost(globals, LOSS_STACK);
        return false;
    }
    copy_object(&record->name, record->name_bytes, code->name, PYTHON_NAME_ROOM, PYTHON_NAME_ROOM);
    copy_object(&record->file, record->file_bytes, code->file, PYTHON_FILE_ROOM, PYTHON_FILE_ROOM);
    record->first_line = code->first_line;
    record->head = (struct code_record){walk->stack.record, reference, sizeof(*record) + record->lines.size};
    record->head.record.type = RECORD_CODE;
    bpf_ringbuf_submit(record, wakeup_flag(globals, RING_STACK));
    return true;
}

/* Adds the frame at `search.frame`, and moves to its caller. Returns whether the walk is over. */
__noinline int python_step(struct walk *walk)
{
    if (!walk)
        return true;
    struct python_walk *python = python_of(walk);
    struct python_frame *frame = &python->frame;
    __u64 count = walk->stack.interpreted_depth;
    if (count >= INTERPRETED_MAX_DEPTH ||
        !python_read_frame(&python->memory, &python->layout, python->search.frame, frame))
        return true;
    if (frame->is_shim) {
        __u64 last = count - 1;
        barrier_var(last);
        if (last < INTERPRETED_MAX_DEPTH)
            walk->interpreted[last] |= INTERPRETED_ENTRY;
    } else {
        __u64 word = interpreted_frame(frame->code.key, frame->instruction, frame->is_entry);
        __u64 reference = code_reference(walk->stack.code_salt, word), *sent = sent_entry(reference);
        if (!sent || (*sent != reference && !python_send_code(walk, reference)))
            return true;
        if (*sent != reference)
            *sent = reference;
        /* Linux 6.1 has forgotten the bound by now. */
        barrier_var(count);
        if (count >= INTERPRETED_MAX_DEPTH)
            return true;
        walk->interpreted[count] = word;
        walk->stack.interpreted_depth = count + 1;
        walk->hash = mix(walk->hash ^ word);
    }
    python->search.frame = frame->previous;
    return !frame->previous;
}

__noinline int python_on_stack(struct walk *walk, __u32 slot)
{
    if (!walk)
        return 0;
    const struct python_layout *layout = python_layout_of(slot);
    if (!layout)
        return 0;
    struct python_walk *python = python_of(walk);
    python->layout = *layout;
    python->search.frame = find_own_frame(walk);
    if (python->search.frame &&
        python_is_entering_loop(python, python->search.thread, task_registers(bpf_get_current_task_btf()))) {
        walk->stack.lacks_interpreted = true;
        return 0;
    }
    python_add_frames(walk);
    return 0;
}

__hidden bool python_on_probe(const struct hit *hit)
{
    return false;
}

__hidden void python_on_sample(const struct traced *traced, __u64 sp)
{
}
