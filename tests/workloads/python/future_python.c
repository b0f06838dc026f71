/* Has just enough of CPython's symbols to be taken for a version that does not exist yet. */
#include <stdlib.h>

const unsigned long Py_Version = 0x036300f0;
char PyCode_Type[64], _PyRuntime[4096];

void *PyEval_EvalFrameEx(void)
{
    return malloc(1000);
}

__attribute__((noinline)) void *_PyEval_EvalFrameDefault(void)
{
    void *volatile block = malloc(12345);
    return block;
}

int main(void)
{
    return !_PyEval_EvalFrameDefault();
}
