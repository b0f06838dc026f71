// A coroutine; and a class whose constructor and destructor each have several symbols, which is no fault.
#include <coroutine>
#include <cstdlib>

void *volatile kept;

struct Task {
    struct promise_type {
        Task get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_never initial_suspend()
        {
            return {};
        }
        std::suspend_never final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
        }
    };
    std::coroutine_handle<promise_type> handle;
};

__attribute__((noinline)) Task serve(int size)
{
    co_await std::suspend_always{};
    kept = malloc(size);
}

struct Cart {
    __attribute__((noinline)) explicit Cart(int size);
    __attribute__((noinline)) ~Cart();
    void *items;
};

Cart::Cart(int size) : items(malloc(size))
{
    kept = items;
}
Cart::~Cart()
{
    free(items);
}

int main(int count, char **)
{
    for (int i = 0; i < 10; i++) {
        Cart cart(count);
        serve(count).handle.resume();
    }
}
