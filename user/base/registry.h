/* Lists that the linker gathers, so that a new command or preset is one new file. */
#pragma once

#define REGISTER(list, object)                                                                               \
    static const __typeof__(object) *const object##_entry                                                    \
        __attribute__((used, retain, section("registry_" #list))) = &(object)

#define DECLARE_REGISTRY(type, list)                                                                         \
    extern const __typeof__(type) *const __start_registry_##list[] __attribute__((weak));                    \
    extern const __typeof__(type) *const __stop_registry_##list[] __attribute__((weak))

/* `entry` points to a pointer to each object. */
/* NOLINTBEGIN(bugprone-macro-parentheses): entry is a declarator. */
#define registry_for_each(entry, list)                                                                       \
    for (__auto_type entry = &__start_registry_##list[0]; entry != __stop_registry_##list; entry++)
/* NOLINTEND(bugprone-macro-parentheses) */
