package pass

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

	"golang.org/x/sync/errgroup"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Each runs do on every item, with at most the given number of workers. One worker takes them in order.
func Each[T any](workers int, items []T, do func(T)) {
	if workers <= 1 || len(items) == 1 {
		for _, item := range items {
			do(item)
		}
		return
	}
	group := newCrew(workers)
	for _, item := range items {
		group.start(func() { do(item) })
	}
	group.wait()
}

// crew runs jobs in parallel. It hands a panic to whoever waits, since one in a goroutine would end the process.
type crew struct{ group errgroup.Group }

func newCrew(size int) *crew {
	c := &crew{}
	c.group.SetLimit(size)
	return c
}

func (c *crew) start(job func()) {
	c.group.Go(func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v\n%s", cause, debug.Stack())
			}
		}()
		job()
		return nil
	})
}

func (c *crew) wait() {
	if err := c.group.Wait(); err != nil {
		panic(err)
	}
}

// contain is deferred around the work on one object. A panic there then fails only the clusters that use it.
func (p *Pass) contain(id fleet.ID, clusters ...fleet.ID) {
	if cause := recover(); cause != nil {
		slog.Error("a panic", "object", id, "cause", cause, "stack", string(debug.Stack()))
		p.locked(func() { p.unsettled, p.result.Panics = append(p.unsettled, id), p.result.Panics+1 })
		p.fail(id, nil, errors.New("gitsync has panicked, which is a bug; please report it with the log"), clusters...)
	}
}
