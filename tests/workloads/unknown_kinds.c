// Steps whose kinds heapstep cannot know: their names cannot be read, or they began before it came.
#include <pthread.h>

#include "case.h"
#include "heapstep.h"

struct request {
    const char *route;
};

SITE void serve(const struct request *request, int waits)
{
    char byte;
    if (waits == 1)
        case_begin();
    if (waits == 2)
        (void)!read(*(const int *)request->route, &byte, 1);
    free(keep(malloc(10)));
    NO_TAIL();
}

SITE void by_number(const int *number)
{
    keep((void *)number);
}

SITE void with_id(const int *id)
{
    keep((void *)id);
}

static void *hang(void *pipe)
{
    serve(&(struct request){pipe}, 2);
    return NULL;
}

static void serve_marked(const char *route, int waits)
{
    HEAPSTEP_STEP_BEGIN("marked");
    HEAPSTEP_USDT0(shop, start);
    serve(&(struct request){route}, waits);
    HEAPSTEP_USDT0(shop, done);
    HEAPSTEP_STEP_END();
}

int main(int argc, char **argv)
{
    static int never[2];
    pthread_t thread;
    if (strcmp(argv[1], "unreadable") == 0) {
        serve(keep(NULL), 0);
        by_number(&argc);
        by_number(keep((void *)8));
        with_id(keep((void *)8));
        HEAPSTEP_STEP_BEGIN(keep((void *)8));
        HEAPSTEP_STEP_END();
    }
    if (strcmp(argv[1], "hung") == 0) {
        CHECK(pipe(never) == 0 && pthread_create(&thread, NULL, hang, never) == 0);
        case_begin();
    }
    serve_marked("/home", strcmp(argv[1], "inside") == 0);
    serve_marked("/home", 0);
    return case_end();
}
