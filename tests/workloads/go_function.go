// A Go program with a function that someone might want as a step.
package main

//go:noinline
func work() int { return 42 }

func main() { println(work()) }
