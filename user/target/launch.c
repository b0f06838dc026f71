#include "target/launch.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/caller.h"
#include "base/guard.h"
#include "base/units.h"
#include "base/vector.h"

/* What heapstep was started with, before it changed any of it for its own needs. */
static struct {
    sigset_t mask, ignored;
    struct rlimit open_files;
} inherited;

__attribute__((constructor)) static void remember_inherited(void)
{
    sigprocmask(SIG_BLOCK, NULL, &inherited.mask);
    getrlimit(RLIMIT_NOFILE, &inherited.open_files);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&inherited.ignored, number);
    }
}

struct child_setup {
    bool changes_user;
    uid_t uid;
    gid_t gid;
    VECTOR(gid_t) groups;
    VECTOR(char *) environment;
};

static void child_setup_deinit(struct child_setup *setup)
{
    vector_for_each(setting, &setup->environment)
        free(*setting);
    vector_free(&setup->environment);
    vector_free(&setup->groups);
}

/* Takes NAME=VALUE, which it then owns. */
static void set_variable(struct child_setup *setup, char *setting)
{
    size_t name_length = strcspn(setting, "=") + 1;
    vector_for_each(old, &setup->environment) {
        if (strncmp(*old, setting, name_length) == 0) {
            free(*old);
            *old = setting;
            return;
        }
    }
    vector_push(&setup->environment, setting);
}

static void become(struct child_setup *setup, const struct passwd *account)
{
    int count = 0;
    getgrouplist(account->pw_name, setup->gid, NULL, &count);
    vector_reserve(&setup->groups, (size_t)count);
    if (getgrouplist(account->pw_name, setup->gid, setup->groups.items, &count) >= 0)
        setup->groups.count = (size_t)count;
    set_variable(setup, xasprintf("HOME=%s", account->pw_dir));
    set_variable(setup, xasprintf("USER=%s", account->pw_name));
    set_variable(setup, xasprintf("LOGNAME=%s", account->pw_name));
}

static int choose_user(struct child_setup *setup, const char *user)
{
    caller_identity(&setup->uid, &setup->gid);
    uint64_t number = setup->uid;
    const struct passwd *account = user ? getpwnam(user) : NULL;
    if (user && !account && parse_count(user, 0, UINT32_MAX - 1, &number) < 0)
        return fail(-EINVAL, "--user: there is no user '%s'; give a name from /etc/passwd, or a number",
                    user);
    if (!account)
        account = getpwuid((uid_t)number);
    if (user) {
        setup->uid = account ? account->pw_uid : (uid_t)number;
        setup->gid = account ? account->pw_gid : (gid_t)number;
    }
    setup->changes_user = setup->uid != geteuid();
    if (setup->changes_user && account)
        become(setup, account);
    return 0;
}

/* Our other threads may hold locks, so nothing here allocates. A negative answer is a failure to change user.
 */
__attribute__((noreturn)) static void run_child(const struct child_setup *setup, char *const *argv,
                                                int channel)
{
    char go;
    if (read(channel, &go, 1) != 1)
        _exit(125);
    /* Capabilities that were given to heapstep are not the command's. */
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    int answer;
    if (setup->changes_user && (setgroups(setup->groups.count, setup->groups.items) < 0 ||
                                setgid(setup->gid) < 0 || setuid(setup->uid) < 0)) {
        answer = -errno;
    } else {
        for (int number = 1; number < NSIG; number++)
            signal(number, sigismember(&inherited.ignored, number) ? SIG_IGN : SIG_DFL);
        setrlimit(RLIMIT_NOFILE, &inherited.open_files);
        sigprocmask(SIG_SETMASK, &inherited.mask, NULL);
        execvpe(argv[0], argv, setup->environment.items);
        answer = errno;
    }
    send(channel, &answer, sizeof(answer), MSG_NOSIGNAL);
    _exit(answer == ENOENT ? 127 : 126);
}

int launch_prepare(struct launch *launch, char *const *argv, const char *user, char *const *settings)
{
    *launch = (struct launch){.channel = -1, .name = argv[0]};
    AUTO(child_setup_deinit) struct child_setup setup = {0};
    for (char **setting = environ; *setting; setting++)
        vector_push(&setup.environment, xstrdup(*setting));
    TRY(choose_user(&setup, user));
    for (; *settings; settings++)
        set_variable(&setup, xstrdup(*settings));
    vector_push(&setup.environment, NULL);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot start %s", argv[0]);
    AUTO_CLOSE int child_end = ends[1];
    launch->channel = ends[0];
    /* Were it ignored, the kernel would reap the command, and its status with it. */
    signal(SIGCHLD, SIG_DFL);
    launch->pid = fork();
    if (launch->pid == 0) {
        close(ends[0]);
        run_child(&setup, argv, child_end);
    }
    return launch->pid < 0 ? fail_errno("cannot start %s", argv[0]) : 0;
}

void launch_let_go(const struct launch *launch)
{
    send(launch->channel, "", 1, MSG_NOSIGNAL);
}

int launch_explain_failure(const struct launch *launch)
{
    int answer;
    if (recv(launch->channel, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer))
        return fail(-EINTR, "%s was killed before it could start", launch->name);
    if (answer < 0)
        return fail(-EPERM, "cannot run %s as another user (%s); run heapstep with sudo, or leave out --user",
                    launch->name, strerror(-answer));
    if (answer == ENOENT)
        return fail(-ENOENT,
                    "cannot run %s: command not found; give its full path, as sudo has a PATH of its own",
                    launch->name);
    return fail(-ENOEXEC, "cannot run %s: %s; check that it is a program that the user may execute",
                launch->name, strerror(answer));
}

void launch_deinit(struct launch *launch)
{
    if (launch->name && launch->channel >= 0)
        close(launch->channel);
    launch->channel = -1;
}
