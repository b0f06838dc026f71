// Allocates from C, and burns CPU time, on each kind of stack that a Go program has.
package main

/*
void c_allocate(int size);
void c_calls_back(int size);
void c_starts_thread(int size);
*/
import "C"

import (
	"runtime"
	"syscall"
	"time"
)

//go:noinline
func allocate(size int) {
	C.c_allocate(C.int(size))
}

func inlinedInner(size int) { allocate(size) }
func inlinedOuter(size int) { inlinedInner(size) }

//go:noinline
func grow(depth int) byte {
	var room [1024]byte
	room[depth%len(room)] = 1
	if depth > 0 {
		room[0] = grow(depth - 1)
	}
	return room[depth/2%len(room)]
}

//export calledBack
func calledBack(size C.int) {
	grow(500) // moves the goroutine's stack while C's frames are in the middle of it
	allocate(int(size))
}

//go:noinline
func roundTrip() { C.c_calls_back(1002) }

//go:noinline
func frameless(value uint64) uint64 {
	for i := 0; i < 20; i++ {
		value = value*value + 1
	}
	return value
}

//go:noinline
func inLeaf() {
	for i := uint64(0); i < 100000; i++ {
		frameless(i)
	}
}

//go:noinline
func onSystemStack() {
	var addresses [16]uintptr
	for i := 0; i < 1000; i++ {
		runtime.Callers(0, addresses[:])
	}
}

//go:noinline
func inGrowth() {
	done := make(chan byte)
	go func() { done <- grow(300) }()
	<-done
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func burn(work func()) {
	for end := cpuTime() + 150*time.Millisecond; cpuTime() < end; {
		work()
	}
}

//go:noinline
func asleep() { syscall.Nanosleep(&syscall.Timespec{Nsec: 30e6}, nil) }

func main() {
	inlinedOuter(1001)
	roundTrip()
	C.c_starts_thread(1003)
	burn(inLeaf)
	burn(onSystemStack)
	burn(inGrowth)
	asleep()
}
