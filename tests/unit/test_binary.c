#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "binary/intervals.h"
#include "binary/placement.h"
#include "binary/source.h"
#include "binary/unwind_rules.h"
#include "binary/usdt.h"
#include "elf_fixture.h"
#include "unit.h"

#define assert_operand(found, ...)                                                                           \
    assert_memory_equal(&(found), &((struct operand){__VA_ARGS__}), sizeof(found))

static struct binary *open_libc(Dl_info *info)
{
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), info));
    AUTO_CLOSE int fd = open(info->dli_fname, O_RDONLY | O_CLOEXEC);
    struct binary *binary = binary_open(fd, info->dli_fname, -1);
    assert_non_null(binary);
    return binary;
}

TEST(finds_what_the_loader_finds)
{
    Dl_info info;
    GUARD(binary_close) struct binary *libc = open_libc(&info);
    void *handle = dlopen(info.dli_fname, RTLD_NOW);
    /* On x86-64 the last two have an older version at another address. */
    static const char *const names[] = {"malloc", "free", "realpath", "pthread_cond_wait"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_int_equal(binary_find_symbol(libc, names[i])->address + (uintptr_t)info.dli_fbase,
                         dlsym(handle, names[i]));
    dlclose(handle);
    assert_true(binary_find_symbol(libc, "memchr")->is_ifunc);
    assert_null(binary_find_symbol(libc, "mallo"));
    assert_string_equal(binary_soname(libc), "libc.so.6");
    assert_int_equal(strlen(binary_build_id(libc)), 40);
}

TEST(prefers_the_public_alias)
{
    Dl_info info;
    GUARD(binary_close) struct binary *libc = open_libc(&info);
    assert_string_equal(
        binary_function_at(libc, binary_find_symbol(libc, "__libc_malloc")->address + 1)->name, "malloc");
    assert_string_equal(binary_function_at(libc, binary_find_symbol(libc, "__libc_free")->address)->name,
                        "free");
}

TEST(names_only_what_a_symbol_covers)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open("x86");
    const struct symbol *symbol = binary_find_symbol(binary, "pushes");
    assert_ptr_equal(binary_function_at(binary, symbol->address + symbol->size - 1), symbol);
    assert_null(binary_function_at(binary, symbol->address + symbol->size));
    assert_null(binary_function_at(binary, binary_find_symbol(binary, "counter")->address));
    assert_false(binary_find_symbol(binary, "counter")->is_exported);
    assert_true(binary_imports(binary, "elsewhere"));
    assert_false(binary_imports(binary, "pushes"));
}

TEST(finds_the_innermost_interval)
{
    intervals set = {0};
    intervals_add(&set, 20, 30, 1);
    intervals_add(&set, 10, 90, 2);
    intervals_add(&set, 20, 30, 3);
    intervals_add(&set, 40, 50, 4);
    intervals_sort(&set);
    assert_int_equal(intervals_find(&set, 29)->value, 3);
    assert_int_equal(intervals_find(&set, 30)->value, 2);
    assert_int_equal(intervals_find(&set, 50)->value, 2);
    assert_null(intervals_find(&set, 9));
    assert_null(intervals_find(&set, 90));
    vector_free(&set);
}

TEST(computes_the_bias_where_segments_share_a_page)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open("x86");
    uint64_t address = binary_find_symbol(binary, "pushes")->address, offset, bias;
    assert_true(binary_file_offset(binary, address, &offset));
    assert_int_not_equal(address, offset);
    assert_true(binary_load_bias(binary, 0x7000000 + (address & ~0xfffUL), offset & ~0xfffUL, &bias));
    assert_int_equal(bias, 0x7000000);
    assert_false(binary_load_bias(binary, 0x7000000, 1 << 20, &bias));
}

static void assert_name_at(struct binary *binary, uint64_t address, const char *expected)
{
    AUTO(source_frames_free) source_frames frames = {0};
    source_lookup(binary, address, &frames);
    assert_int_equal(frames.count, 1);
    assert_string_equal(frames.items[0].function, expected);
}

TEST(names_stubs_and_cold_parts)
{
    GUARD(binary_close) struct binary *x86 = elf_fixture_open("x86"), *arm64 = elf_fixture_open("arm64");
    uint64_t jump = binary_find_symbol(x86, "leaves_file")->address;
    uint32_t word;
    binary_read(x86, jump + 1, &word, sizeof(word));
    assert_name_at(x86, jump + 5 + word, "elsewhere@plt");
    assert_name_at(x86, jump + 5 + word + 15, "elsewhere@plt");
    assert_name_at(x86, binary_find_symbol(x86, "loops_from_cold.cold")->address, "loops_from_cold");
    jump = binary_find_symbol(arm64, "leaves_file")->address;
    binary_read(arm64, jump, &word, sizeof(word));
    assert_name_at(arm64, jump + 4UL * (word & 0xffff), "elsewhere@plt");
    assert_name_at(arm64, jump + 4UL * (word & 0xffff) + 12, "elsewhere@plt");
}

static void assert_demangles(const char *name, const char *expected)
{
    AUTO_FREE char *found = demangle(name);
    assert_string_equal(found, expected);
}

TEST(demangles)
{
    assert_demangles("_Znwm", "operator new");
    assert_demangles("_ZN4shop4CartIiE3payEi.cold", "shop::Cart<int>::pay");
    assert_demangles("_ZN4core3ptr13drop_in_place17h0123456789abcdefE", "core::ptr::drop_in_place");
    assert_demangles("_RNvNtCs1234_4shop4cart3pay", "shop::cart::pay");
    assert_demangles("_Zebra", "_Zebra");
    assert_demangles("i", "i");
    assert_demangles("", "");
}

TEST(cuts_a_name_that_expands_exponentially)
{
    /* Each template argument holds the one before it twice. */
    char name[1024] = "_Z1fI1pIiiE";
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        snprintf(name + strlen(name), sizeof(name) - strlen(name), "S0_IS%c_S%c_E%s", *digit, *digit,
                 digit[1] ? "" : "Evv");
    AUTO_FREE char *found = demangle(name);
    assert_int_equal(strlen(found), 4096);
    assert_memory_equal(found, "f<p<int, int>, ", 15);
    assert_string_equal(found + 4093, "...");
}

TEST(reads_x86_usdts_and_drops_the_unsafe)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open("x86");
    size_t count;
    const struct usdt *usdts = binary_usdts(binary, &count);
    uint64_t counter = binary_find_symbol(binary, "counter")->address, offset;
    assert_int_equal(count, 2);
    assert_string_equal(usdts[0].provider, "fixture");
    assert_string_equal(usdts[0].name, "forms");
    assert_int_equal(usdts[0].address, binary_find_symbol(binary, "markers")->address);
    assert_true(binary_file_offset(binary, counter, &offset));
    assert_int_equal(usdts[0].semaphore_offset, offset);
    assert_int_equal(usdts[0].argument_count, 7);
    const struct operand *arguments = usdts[0].arguments;
    assert_operand(arguments[0], OPERAND_REGISTER, .base = 5, .size = 4, .is_signed = 1);
    assert_operand(arguments[1], OPERAND_REGISTER, .base = 6, .load_count = 1, .load_offsets = {-16});
    assert_operand(arguments[2], OPERAND_CONSTANT, .size = 1, .is_signed = 1, .addend = -1);
    assert_operand(arguments[3], OPERAND_REGISTER, .index = 9, .scale = 4, .size = 2, .load_count = 1,
                   .load_offsets = {6});
    assert_operand(arguments[4], OPERAND_REGISTER, .base = 16, .load_count = 1,
                   .load_offsets = {(int32_t)(counter + 8 - usdts[0].address)});
    assert_operand(arguments[5], OPERAND_NONE);
    assert_operand(arguments[6], OPERAND_NONE);
    assert_false(usdts[0].has_long_nop);
    assert_true(usdts[1].has_long_nop);
}

TEST(reads_arm64_usdts)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open("arm64");
    size_t count;
    const struct operand *arguments = binary_usdts(binary, &count)->arguments;
    assert_int_equal(count, 1);
    assert_operand(arguments[0], OPERAND_REGISTER, .base = 3, .size = 4, .is_signed = 1);
    assert_operand(arguments[1], OPERAND_REGISTER, .base = 31, .load_count = 1, .load_offsets = {16});
    assert_operand(arguments[2], OPERAND_CONSTANT, .size = 1, .is_signed = 1, .addend = -1);
    assert_operand(arguments[3], OPERAND_REGISTER, .base = 1, .size = 2, .load_count = 1);
    assert_operand(arguments[4], OPERAND_CONSTANT);
    assert_operand(arguments[5], OPERAND_NONE);
}

static void use_everything(struct binary *binary)
{
    size_t count;
    const struct symbol *symbols = binary_symbols(binary, &count);
    AUTO(source_frames_free) source_frames frames = {0};
    exit_placements exits = {0};
    unwind_rows rows = {0};
    for (size_t i = 0; i < count; i++) {
        placement_find_exits(binary, &symbols[i], &exits);
        source_lookup(binary, symbols[i].address, &frames);
    }
    assert_int_equal(unwind_rules_convert(binary, &rows), 0);
    vector_free(&rows);
    vector_free(&exits);
}

TEST(survives_truncation_while_open)
{
    size_t size;
    AUTO_FREE uint8_t *bytes = elf_fixture_bytes("inlines-gcc", &size);
    for (size_t kept = 0; kept < size; kept += 97) {
        AUTO_CLOSE int fd = memfd_create("fixture", MFD_CLOEXEC);
        assert_int_equal(write(fd, bytes, size), size);
        GUARD(binary_close) struct binary *binary = binary_open(fd, "fixture", -1);
        assert_non_null(binary);
        assert_int_equal(ftruncate(fd, (off_t)kept), 0);
        use_everything(binary);
    }
}

static void assert_refused(const void *bytes, size_t size, const char *reason)
{
    AUTO_CLOSE int fd = memfd_create("fixture", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, size), size);
    assert_null(binary_open(fd, "fixture", -1));
    assert_non_null(strstr(error_message(), reason));
}

TEST(refuses_other_files_with_the_reason)
{
    size_t size;
    AUTO_FREE uint8_t *bytes = elf_fixture_bytes("inlines-gcc", &size);
    Elf64_Ehdr *header = (Elf64_Ehdr *)bytes, original = *header;
    assert_refused("#!/bin/sh\n", 10, "not an ELF file");
    header->e_ident[EI_CLASS] = ELFCLASS32;
    assert_refused(bytes, size, "64-bit");
    *header = original;
    header->e_machine = original.e_machine == EM_X86_64 ? EM_AARCH64 : EM_X86_64;
    assert_refused(bytes, size, "another architecture");
    *header = original;
    header->e_shnum = 0;
    assert_refused(bytes, size, "65,000 sections");
    *header = original;
    ((Elf64_Shdr *)(bytes + header->e_shoff))[header->e_shstrndx].sh_size = UINT64_C(100) << 30;
    assert_refused(bytes, size, "2 GiB");
}

int main(void)
{
    unsetenv("DEBUGINFOD_URLS");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_what_the_loader_finds),
        cmocka_unit_test(prefers_the_public_alias),
        cmocka_unit_test(names_only_what_a_symbol_covers),
        cmocka_unit_test(finds_the_innermost_interval),
        cmocka_unit_test(computes_the_bias_where_segments_share_a_page),
        cmocka_unit_test(names_stubs_and_cold_parts),
        cmocka_unit_test(demangles),
        cmocka_unit_test(cuts_a_name_that_expands_exponentially),
        cmocka_unit_test(reads_x86_usdts_and_drops_the_unsafe),
        cmocka_unit_test(reads_arm64_usdts),
        cmocka_unit_test(survives_truncation_while_open),
        cmocka_unit_test(refuses_other_files_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
