#include <curl/curl.h>
#include <getopt.h>
#include <sys/resource.h>

#include "agent/agent.h"
#include "agent/config/config.h"
#include "base/log.h"
#include "base/version.h"
#include "capture/capture.h"

enum {
    EXIT_USAGE = 2
};

static const char usage[] =
    "usage: heapstep-agent --config FILE [OPTION]...\n"
    "\n"
    "Profiles the processes that FILE selects, and sends the profiles on, until SIGTERM.\n"
    "SIGHUP reloads FILE. See heapstep-agent(8).\n"
    "\n"
    "  -c, --config FILE  the configuration\n"
    "      --check        validate it, and exit\n"
    "      --print        validate it, print it with every default filled in, and exit\n"
    "      --host NAME    the host label, whatever FILE says\n"
    "  -q, --quiet        log only warnings and errors\n"
    "  -v, --verbose      log each process and interval\n"
    "  -h, --help, --version\n";

static int check(const char *path, bool prints)
{
    GUARD(config_destroy) struct config *config = config_load(path);
    if (!config)
        return -EINVAL;
    if (prints)
        config_print(config, stdout);
    else
        printf("%s is valid\n", path);
    return fflush(stdout) == 0 ? 0 : fail_errno("cannot write");
}

static int run(const char *path, const char *host)
{
    /* Each probe of each process takes a descriptor. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(-EIO, "libcurl could not start");
    int result = agent_run(path, host);
    curl_global_cleanup();
    return result;
}

/* A fault in the file is shown as a compiler shows it, with FILE:LINE first. */
static int report(const char *path)
{
    size_t length = strlen(path);
    if (strncmp(error_message(), path, length) != 0 || error_message()[length] != ':')
        return error_report(EXIT_FAILURE);
    log_set_level(LOG_NORMAL);
    log_info("%s", error_message());
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    guardian_run_if_asked(argc, argv);
    static const struct option options[] = {{"config", required_argument, NULL, 'c'},
                                            {"check", no_argument, NULL, 'k'},
                                            {"print", no_argument, NULL, 'p'},
                                            {"host", required_argument, NULL, 'H'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {NULL}};
    const char *path = NULL, *host = NULL;
    bool checks = false, prints = false;
    for (int option; (option = getopt_long(argc, argv, "c:qvh", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            path = optarg;
            break;
        case 'k':
        case 'p':
            checks = true;
            prints |= option == 'p';
            break;
        case 'H':
            host = optarg;
            break;
        case 'q':
        case 'v':
            log_set_level(option == 'q' ? LOG_QUIET : LOG_VERBOSE);
            break;
        case 'h':
        case 'V':
            fputs(option == 'h' ? usage : "heapstep-agent " HEAPSTEP_VERSION "\n", stdout);
            return EXIT_SUCCESS;
        default:
            fputs(usage, stderr);
            return EXIT_USAGE;
        }
    }
    if (!path || optind < argc) {
        log_error("give the configuration as --config FILE; see --help");
        return EXIT_USAGE;
    }
    return (checks ? check(path, prints) : run(path, host)) < 0 ? report(path) : EXIT_SUCCESS;
}
