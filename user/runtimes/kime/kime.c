/* The Rust crate kime-cpu: the steps of a CpuPlan, as its timings() names them, and each plan's size. */
#include <inttypes.h>

#include "binary/debug_file.h"
#include "probes/rust_types.h"
#include "runtimes/runtime.h"

/* run(&self, plan, ..) returns through a hidden pointer, which x86-64 passes as the first argument. */
#ifdef __aarch64__
enum {
    PLAN_ARGUMENT = 1
};
#else
enum {
    PLAN_ARGUMENT = 2
};
#endif

enum plan_field {
    PLAN_TOKENS,
    PLAN_SEQS,
    PLAN_MARKERS,
    PLAN_ARENA_FLOATS,
    PLAN_FIELD_COUNT
};

/* In the order of the crate version below. */
static const struct {
    const char *variant, *kind;
} kinds[] = {
    {"Embed", "embed"},
    {"LayerNorm", "layer norm"},
    {"Gemm", "gemm"},
    {"Gemm8", "gemm int8"},
    {"Rope", "rope"},
    {"Attention", "attention"},
    {"GeGlu", "geglu"},
    {"AddType", "type embedding"},
    {"Gather", "gather markers"},
    {"ActFeatures", "act features"},
    {"MeanPool", "mean pool"},
};

/* Without debug information, only the layouts of this crate version and compiler are known. */
static const char known_crate[] = "kime-cpu-0.1.8/", known_compiler[] = "rustc version 1.95.";
static const uint32_t known_plan_offsets[PLAN_FIELD_COUNT] = {0x148, 0x150, 0x158, 0x28};

static bool is_in(struct binary *binary)
{
    AUTO(symbol_list_free) symbol_list own = binary_plain_symbols_with(binary, "8kime_cpu");
    return own.count > 0;
}

static void label_step(const struct probe *probe, const struct probe_hit *hit, struct probe_labels *labels)
{
    const struct rust_enum *steps = probe->context;
    snprintf(labels->name, sizeof(labels->name), "kime step %" PRIu64, hit->values[0]);
    for (unsigned i = 0; i < steps->count; i++) {
        if (steps->variants[i].tag != hit->values[0])
            continue;
        const char *name = steps->variants[i].name;
        for (size_t known = 0; known < ARRAY_SIZE(kinds); known++)
            if (strcmp(steps->variants[i].name, kinds[known].variant) == 0)
                name = kinds[known].kind;
        snprintf(labels->name, sizeof(labels->name), "%s", name);
    }
}

static void label_plan(const struct probe *probe, const struct probe_hit *hit, struct probe_labels *labels)
{
    const uint64_t *fields = hit->values;
    snprintf(labels->name, sizeof(labels->name), "%s", probe->name);
    /* Link-time optimisation may change a function's arguments without a sign. */
    const uint64_t most_rows = 1 << 24;
    if (!fields[PLAN_TOKENS] ||
        (fields[PLAN_TOKENS] | fields[PLAN_SEQS] | fields[PLAN_MARKERS]) >= most_rows) {
        snprintf(labels->detail, sizeof(labels->detail), "(unreadable; build with lto = false)");
        labels->arena_bytes = 0;
        return;
    }
    snprintf(labels->detail, sizeof(labels->detail),
             "%" PRIu64 " tokens, %" PRIu64 " seqs, %" PRIu64 " markers", fields[PLAN_TOKENS],
             fields[PLAN_SEQS], fields[PLAN_MARKERS]);
    labels->arena_bytes = fields[PLAN_ARENA_FLOATS] * sizeof(float);
}

static struct expression field_of(unsigned argument, uint32_t offset, uint32_t size)
{
    return (struct expression){
        argument,
        {.source = OPERAND_REGISTER, .load_count = 1, .load_offsets = {(int32_t)offset}, .size = size % 8}};
}

static void assume_steps(struct planner *planner, bool is_known_build, struct rust_enum *steps)
{
    *steps = (struct rust_enum){.tag_size = 1};
    if (binary_section_has_text(planner->binary, ".rodata", known_crate)) {
        for (; steps->count < ARRAY_SIZE(kinds); steps->count++) {
            steps->variants[steps->count].tag = steps->count;
            strcpy(steps->variants[steps->count].name, kinds[steps->count].variant);
        }
    }
    if (!is_known_build)
        planner_warn(
            planner,
            "kime-cpu in %s has no type information, and is not a build whose layout heapstep knows, so "
            "its steps are %s and its plans are not shown. Build it with `debug = true` in the Cargo "
            "profile.",
            binary_path(planner->binary), steps->count ? "named on an assumed layout" : "only numbered");
}

static void plan_steps(struct planner *planner, struct debug_info *info, bool is_known_build)
{
    AUTO(matches_free) matches found = {0};
    planner_match(planner, &(struct pattern){.function = "kime_cpu::plan::Ctx::step"}, &found);
    planner_match(planner, &(struct pattern){.function = "<kime_cpu::plan::Ctx>::step"}, &found);
    if (!found.count) {
        planner_warn(
            planner,
            "kime-cpu's Ctx::step was inlined or stripped in %s, so its steps cannot be probed. Build "
            "with `lto = false` and `strip = false`, or mark steps with heapstep.rs.",
            binary_path(planner->binary));
        return;
    }
    struct rust_enum *steps = planner_context(planner, sizeof(*steps));
    if (!rust_find_enum(info, "kime_cpu::plan::Step", steps))
        assume_steps(planner, is_known_build, steps);
    /* The pool's workers do most of a step's work. */
    const struct step_style style = {.name = field_of(1, steps->tag_offset, steps->tag_size),
                                     .scope = STEP_SCOPE_PROCESS};
    vector_for_each(match, &found) {
        struct probe *begin = plan_function_step(planner, match->symbol, "kime step", &style);
        if (begin) {
            begin->label = label_step;
            begin->context = steps;
        }
    }
}

static void plan_runs(struct planner *planner, struct debug_info *info, bool is_known_build)
{
    static const char *const names[PLAN_FIELD_COUNT] = {"bucket.tokens", "bucket.seqs", "bucket.markers",
                                                        "arena.len"};
    struct expression fields[PLAN_FIELD_COUNT];
    for (size_t i = 0; i < PLAN_FIELD_COUNT; i++) {
        uint32_t offset;
        if (!rust_find_offset(info, "kime_cpu::plan::CpuPlan", names[i], &offset)) {
            if (!is_known_build)
                return;
            offset = known_plan_offsets[i];
        }
        fields[i] = field_of(PLAN_ARGUMENT, offset, sizeof(uint64_t));
    }

    AUTO(matches_free) matches found = {0};
    planner_match(planner, &(struct pattern){.function = "<kime_cpu::plan::CpuBackend as *::Backend>::run"},
                  &found);
    struct probe *probe = found.count ? planner_add_entry(planner, found.items[0].symbol, ACTION_REPORT,
                                                          "CpuPlan", fields, PLAN_FIELD_COUNT)
                                      : NULL;
    if (probe) {
        probe->role = ROLE_PLAN;
        probe->label = label_plan;
    } else {
        planner_warn(
            planner,
            "kime-cpu's CpuBackend::run cannot be probed in %s, so its plans are not shown. Build with "
            "`lto = false`, or call heapstep::plan() of heapstep.rs.",
            binary_path(planner->binary));
    }
}

static void plan(struct planner *planner)
{
    bool is_known_build = binary_section_has_text(planner->binary, ".rodata", known_crate) &&
                          binary_section_has_text(planner->binary, ".comment", known_compiler);
    struct debug_info *info = debug_info_open_source(planner->binary);
    plan_steps(planner, info, is_known_build);
    plan_runs(planner, info, is_known_build);
    debug_info_close(info);
}

static const struct runtime kime = {
    .name = "kime",
    .summary = "the steps of kime-cpu's plans, with each plan's bucket and arena",
    .is_in = is_in,
    .plan = plan,
    .signature = "kime-cpu-",
    .advice_if_stripped =
        "Build it with `strip = false` in the Cargo profile, or mark steps with heapstep.rs",
};
REGISTER(runtimes, kime);
