#include "target/program_name.h"

#include "base/guard.h"
#include "base/loader_names.h"
#include "base/text.h"
#include "target/proc.h"

static bool takes_value(const char *option)
{
    static const char *const options[] = {"--library-path", "--inhibit-rpath",        "--audit",
                                          "--preload",      "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask",
                                          "--argv0"};
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        if (strcmp(option, options[i]) == 0)
            return true;
    return false;
}

void program_name_correct(pid_t tid, char *name, size_t size)
{
    struct proc_buffer buffer;
    FILE *arguments = is_name_of_loader(name) ? proc_open(tid, "cmdline", &buffer) : NULL;
    if (!arguments)
        return;
    AUTO_FREE char *word = NULL;
    size_t capacity = 0;
    /* It may have gone on to another program by now. */
    bool is_loader = getdelim(&word, &capacity, '\0', arguments) > 0 && is_name_of_loader(basename(word));
    for (bool is_value = false; is_loader && getdelim(&word, &capacity, '\0', arguments) > 0;) {
        if (!is_value && !text_starts_with(word, "--")) {
            if (*basename(word))
                snprintf(name, size, "%s", basename(word));
            break;
        }
        is_value = !is_value && takes_value(word);
    }
    fclose(arguments);
}
