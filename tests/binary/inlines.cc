// Inlined calls three deep, with and without mangled names. It needs no headers and no libraries.
#define INLINE inline __attribute__((always_inline))

extern "C" void sink(int);

namespace shop
{
namespace
{
struct Till {
    static INLINE void ring(int amount)
    {
        sink(amount); // ring
        sink(0);
    }
};
} // namespace

template <typename T> struct Cart {
    INLINE void pay(T amount);
};

template <typename T> INLINE void Cart<T>::pay(T amount)
{
    if (amount) {
        T doubled = 2 * amount;
        Till::ring(doubled); // pay
    }
}

void checkout(int amount)
{
    Cart<int>().pay(amount); // checkout
    sink(1);
}
} // namespace shop
