// Rust's default allocator: plain, zeroed, over-aligned and growing blocks, and a caught panic.
use std::mem::forget;

#[repr(align(128))]
struct Wide([u8; 256]);

fn keep<T>(value: T) -> T {
    let copy = unsafe { std::ptr::read_volatile(&value) };
    forget(value);
    copy
}

#[inline(never)]
fn site_vector() -> Vec<u8> {
    keep(Vec::with_capacity(1000))
}

#[inline(never)]
fn site_zeroed() -> Vec<u8> {
    keep(vec![0; 300])
}

#[inline(never)]
fn site_wide() -> Box<Wide> {
    keep(Box::new(Wide([1; 256])))
}

#[inline(never)]
fn site_grow(mut vector: Vec<u8>) -> Vec<u8> {
    vector.reserve_exact(5000);
    keep(vector)
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    for round in 0..100 {
        let blocks = (site_grow(site_vector()), site_zeroed(), site_wide());
        let outcome = std::panic::catch_unwind(move || {
            assert!(round < 10, "unwinding frees the blocks");
            forget(blocks);
        });
        assert_eq!(outcome.is_ok(), round < 10);
    }
}
