package apply

import (
	"context"
	"errors"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

var errNotLocal = errors.New("the commit needs a view of the whole fleet")

// LocalPass applies a commit that only patches objects in place, at a cost that does not depend on what the rest of the
// fleet is doing. For any other commit it writes nothing and returns false, and the caller makes a Pass.
//
// It follows no rollout and starts none, so it can stand in for a Pass only now and then.
func (c *Cluster) LocalPass(ctx context.Context, snapshot *fleet.Snapshot) (result Result, made bool, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	begun := c.runner.BeginLocal(snapshot)
	if begun == nil {
		return result, false, nil
	}
	r := c.newRun(begun, true)
	described, planned, err := r.prepare(ctx)
	if errors.Is(err, errNotLocal) {
		return result, false, nil
	} else if err != nil {
		return result, true, err
	}
	defer c.writeHistory(ctx, snapshot)
	if err = r.pass.Execute(ctx, planned); err != nil {
		err = c.explainRecordFailure(err)
	}
	done := r.pass.Result()
	return Result{Plan: r.result(described), Writes: done.Writes, Unfinished: done.Unfinished, Waiting: done.Waiting}, true, err
}
