#include "code/jit_runtimes.h"

#include "target/proc.h"

static const struct jit_runtime runtimes[] = {
    {.name = "JavaScript",
     .symbol = "_ZN2v87Isolate10GetCurrentEv",
     .advice = "start Node with --perf-basic-prof --interpreted-frames-native-stack",
     .interpreter = "Builtins_InterpreterEntryTrampoline",
     .interpreter_option = "--interpreted-frames-native-stack"},
    {.name = "Java",
     .library = "libjvm.so",
     .frame_pointer_option = "-XX:+PreserveFramePointer",
     .advice = "start the JVM with -XX:+PreserveFramePointer, and run `jcmd PID Compiler.perfmap` just "
               "before tracing",
     .leaves_out_names = true},
    {.name = ".NET",
     .library = "libcoreclr.so",
     .advice = "start it with DOTNET_PerfMapEnabled=1, and for precompiled code also DOTNET_ReadyToRun=0",
     .leaves_out_names = true},
};

const struct jit_runtime *jit_runtime_in(const struct file *file)
{
    for (const struct jit_runtime *runtime = runtimes; runtime < runtimes + ARRAY_SIZE(runtimes); runtime++)
        if (runtime->library ? strcmp(basename(file_path(file)), runtime->library) == 0
                             : binary_find_symbol(file_binary(file), runtime->symbol) != NULL)
            return runtime;
    return NULL;
}

static bool mentions(pid_t tid, const char *list_name, const char *option)
{
    struct proc_buffer buffer;
    GUARD(fclose) FILE *list = proc_open(tid, list_name, &buffer);
    AUTO_FREE char *item = NULL;
    size_t capacity = 0;
    while (list && getdelim(&item, &capacity, '\0', list) > 0)
        if (strstr(item, option))
            return true;
    return false;
}

/* Options also come from variables, such as JAVA_TOOL_OPTIONS and NODE_OPTIONS. */
static bool lacks(pid_t tid, const char *option)
{
    return option && !mentions(tid, "cmdline", option) && !mentions(tid, "environ", option);
}

struct jit jit_of_process(const struct jit_runtime *runtime, pid_t tid)
{
    return (struct jit){runtime, lacks(tid, runtime->frame_pointer_option),
                        lacks(tid, runtime->interpreter_option)};
}
