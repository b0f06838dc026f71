/* What needs a second user is in tests/e2e/test_output_files.py. */
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/output_file.h"
#include "unit.h"

static int enter_new_folder(void **state)
{
    *state = mkdtemp(xstrdup("/tmp/heapstep-test-XXXXXX"));
    return *state ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    return remove(path);
}

static int remove_folder(void **state)
{
    AUTO_FREE char *folder = *state;
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void save(const char *path, enum output_policy policy, const char *text)
{
    GUARD(output_file_destroy) struct output_file *file = output_file_open(path, policy);
    assert_non_null(file);
    fputs(text, output_file_stream(file));
    assert_int_equal(output_file_finish(file), 0);
}

static void assert_holds(const char *path, const char *expected)
{
    char text[64] = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    assert_true(read(fd, text, sizeof(text) - 1) >= 0);
    assert_string_equal(text, expected);
}

static void assert_refused(const char *path, const char *reason)
{
    assert_null(output_file_open(path, OUTPUT_KEEP_OLD));
    if (!strstr(error_message(), reason))
        assert_string_equal(error_message(), reason);
}

static int count_entries(void)
{
    GUARD(closedir) DIR *folder = opendir(".");
    int count = -2;
    while (folder && readdir(folder))
        count++;
    return count;
}

TEST(a_file_is_private_whatever_the_umask_and_the_old_mode)
{
    close(creat("out", 0666));
    mode_t usual = umask(0777);
    save("out", OUTPUT_REPLACE, "new");
    umask(usual);
    struct stat status;
    assert_int_equal(stat("out", &status), 0);
    assert_int_equal(status.st_mode, S_IFREG | 0600);
    assert_int_equal(count_entries(), 1);
}

TEST(nothing_changes_until_the_commit_and_writing_goes_on_after_it)
{
    save("out", OUTPUT_KEEP_OLD, "first");
    output_file_destroy(output_file_open("out", OUTPUT_KEEP_OLD));
    assert_int_equal(count_entries(), 1);
    GUARD(output_file_destroy) struct output_file *file = output_file_open("out", OUTPUT_KEEP_OLD);
    assert_int_equal(output_file_write(file, "sec", 3), 0);
    assert_holds("out", "first");
    assert_int_equal(output_file_commit(file), 0);
    assert_int_equal(output_file_write(file, "ond", 3), 0);
    assert_int_equal(output_file_finish(file), 0);
    assert_holds("out", "second");
    assert_holds("out.old", "first");
    assert_int_equal(count_entries(), 2);
}

TEST(a_hard_link_is_not_written_through)
{
    save("precious", OUTPUT_REPLACE, "kept");
    assert_int_equal(link("precious", "out") | symlink("precious", "out.old"), 0);
    save("out", OUTPUT_KEEP_OLD, "new");
    assert_holds("precious", "kept");
    assert_holds("out", "new");
}

TEST(links_are_followed_in_a_private_folder_and_never_in_a_shared_one)
{
    assert_int_equal(mkdir("real", 0700) | symlink("real", "folder") | symlink("folder/../real/out", "link"),
                     0);
    save("link", OUTPUT_REPLACE, "kept");
    assert_holds("real/out", "kept");
    assert_int_equal(chmod(".", 01777) | symlink("../link", "real/indirect"), 0);
    assert_refused("link", "link is a symbolic link");
    assert_refused("folder/out", "folder is a symbolic link");
    assert_refused("real/indirect", "link is a symbolic link");
}

TEST(bad_paths_are_refused_at_once)
{
    save("out", OUTPUT_REPLACE, "kept");
    assert_int_equal(mkdir("out.old", 0700) | symlink("loop", "loop"), 0);
    assert_refused("out", "cannot become out.old");
    assert_refused("out.old", "it is a folder");
    assert_refused("out.old/", "Is a directory");
    assert_refused("out/inside", "Not a directory");
    assert_refused("missing/out", "there is no folder missing");
    assert_refused("loop", "Too many levels");
    assert_refused("", "name is empty");
    AUTO_FREE char *long_name = xasprintf("%0300d", 0);
    assert_refused(long_name, "too long");
}

TEST(devices_and_fifos_are_written_in_place)
{
    save("/dev/null", OUTPUT_KEEP_OLD, "gone");
    assert_int_equal(mkfifo("fifo", 0600), 0);
    AUTO_CLOSE int held_open = open("fifo", O_RDWR);
    save("fifo", OUTPUT_KEEP_OLD, "piped");
    assert_holds("fifo", "piped");
    assert_int_equal(count_entries(), 1);
}

TEST(a_failed_write_is_explained_at_the_finish)
{
    GUARD(output_file_destroy) struct output_file *file = output_file_open("/dev/full", OUTPUT_REPLACE);
    fprintf(output_file_stream(file), "%0100000d", 0);
    assert_int_equal(output_file_finish(file), -ENOSPC);
    assert_non_null(strstr(error_message(), "cannot write /dev/full: No space left on device; free some"));
}

static bool collide(const char *trace_path, const char *other_path)
{
    GUARD(output_file_destroy) struct output_file *trace = output_file_open(trace_path, OUTPUT_KEEP_OLD);
    GUARD(output_file_destroy) struct output_file *other = output_file_open(other_path, OUTPUT_REPLACE);
    return output_file_collides(other, trace);
}

TEST(one_destination_is_recognised_under_any_name)
{
    assert_int_equal(symlink("out", "link"), 0);
    assert_true(collide("out", "./link"));
    assert_false(collide("out", "other") || collide("out", "out.old") || collide("/dev/null", "/dev/null"));
    save("out", OUTPUT_REPLACE, "kept");
    assert_true(collide("out", "out.old"));
    AUTO_CLOSE int input = open("out", O_RDONLY);
    GUARD(output_file_destroy) struct output_file *file = output_file_open("link", OUTPUT_REPLACE);
    assert_true(output_file_overwrites(file, input));
}

#define IN_NEW_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_FOLDER(a_file_is_private_whatever_the_umask_and_the_old_mode),
        IN_NEW_FOLDER(nothing_changes_until_the_commit_and_writing_goes_on_after_it),
        IN_NEW_FOLDER(a_hard_link_is_not_written_through),
        IN_NEW_FOLDER(links_are_followed_in_a_private_folder_and_never_in_a_shared_one),
        IN_NEW_FOLDER(bad_paths_are_refused_at_once),
        IN_NEW_FOLDER(devices_and_fifos_are_written_in_place),
        IN_NEW_FOLDER(a_failed_write_is_explained_at_the_finish),
        IN_NEW_FOLDER(one_destination_is_recognised_under_any_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
