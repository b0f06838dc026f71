//! Functions that only build a future, beside ordinary ones that run a future or have a closure.
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

struct Pause(bool);

impl Future for Pause {
    type Output = ();
    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        if std::mem::replace(&mut self.0, true) { Poll::Ready(()) } else { Poll::Pending }
    }
}

fn raw_waker(_: *const ()) -> RawWaker {
    RawWaker::new(std::ptr::null(), &RawWakerVTable::new(raw_waker, drop, drop, drop))
}

#[inline(never)]
fn block_on(mut future: Pin<Box<dyn Future<Output = ()>>>) {
    let waker = unsafe { Waker::from_raw(raw_waker(std::ptr::null())) };
    while future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {}
}

#[inline(never)]
async fn handle(name: String) {
    Pause(false).await;
    println!("{}", name);
}

#[inline(never)]
fn boxed(number: usize) -> Pin<Box<dyn Future<Output = ()>>> {
    Box::pin(async move {
        Pause(false).await;
        println!("{}", number);
    })
}

#[inline(never)]
fn waits(number: usize) {
    block_on(Box::pin(async move { println!("{}", (0..number).map(|each| each * 3).sum::<usize>()) }));
    println!("waited");
}

#[inline(always)]
fn half_inlined(number: usize) {
    println!("half {}", number);
}

fn main() {
    let by_pointer: fn(usize) = half_inlined;
    for (number, name) in std::env::args().enumerate() {
        block_on(Box::pin(handle(name)));
        block_on(boxed(number));
        waits(number);
        half_inlined(number);
        unsafe { std::ptr::read_volatile(&by_pointer)(number) };
    }
}
