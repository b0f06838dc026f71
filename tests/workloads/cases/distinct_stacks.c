// 32,768 stacks of the same depth. Each block's size, less one, spells its path: a bit for each frame.
#include "case.h"

SITE void zero(int levels, size_t path);
SITE void one(int levels, size_t path);

#define BRANCH(name, bit)                                                                                    \
    SITE void name(int levels, size_t path)                                                                  \
    {                                                                                                        \
        path = path * 2 + bit;                                                                               \
        if (levels == 1) {                                                                                   \
            free(keep(malloc(path + 1)));                                                                    \
        } else {                                                                                             \
            zero(levels - 1, path);                                                                          \
            one(levels - 1, path);                                                                           \
        }                                                                                                    \
        NO_TAIL();                                                                                           \
    }
BRANCH(zero, 0)
BRANCH(one, 1)

int main(void)
{
    zero(15, 0);
    one(15, 0);
    return 0;
}
