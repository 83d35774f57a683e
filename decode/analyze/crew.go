package analyze

import (
	"runtime"
	"time"
)

// A crew is goroutines that work in step.
type crew struct {
	tasks []chan func(worker int) // for all but the first, which is the caller
	done  chan struct{}
}

func newCrew(workers int) *crew {
	c := &crew{done: make(chan struct{}, workers)}
	for worker := 1; worker < workers; worker++ {
		tasks := make(chan func(int), 1)
		c.tasks = append(c.tasks, tasks)
		go func() {
			for task := await(tasks); task != nil; task = await(tasks) {
				task(worker)
				c.done <- struct{}{}
			}
		}()
	}
	return c
}

// run has every worker do task, and returns when they have.
func (c *crew) run(task func(worker int)) {
	for _, tasks := range c.tasks {
		tasks <- task
	}
	task(0)
	for range c.tasks {
		await(c.done)
	}
}

func (c *crew) dismiss() {
	for _, tasks := range c.tasks {
		close(tasks)
	}
}

// spinUntil tries ready for a moment, and reports whether it held. The other workers are seldom far behind, and a
// goroutine that sleeps takes as long to wake, often on another core than the one that has its connections in the cache.
func spinUntil(ready func() bool) bool {
	const longest = 200 * time.Microsecond
	for start := time.Now(); time.Since(start) < longest; {
		if ready() {
			return true
		}
		runtime.Gosched() // to whatever decompresses the input or collects for HTML
	}
	return false
}

func await[T any](c <-chan T) T {
	spinUntil(func() bool { return len(c) > 0 })
	return <-c
}
