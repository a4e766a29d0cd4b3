package live

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrRestored says that the server has gone back in time, so that nothing remembered of it can be trusted.
var ErrRestored = errors.New("the API server's resource versions went backwards, as after a restore of etcd; " +
	"connect again to read everything afresh")

// Done is closed once the connection is of no more use: it was closed, or the server has gone back in time.
func (c *Cluster) Done() <-chan struct{} {
	return c.lifetime.Done()
}

// Err says why the cache or the records may be out of date, or returns nil.
func (c *Cluster) Err() error {
	if c.wasRestored() {
		return ErrRestored
	}
	c.feedsMutex.Lock()
	feeds := slices.Clone(c.essentialFeeds)
	c.feedsMutex.Unlock()
	for _, f := range feeds {
		// A kind that is no longer served has no objects to be wrong about.
		if err := f.lastError(); err != nil && !apierrors.IsNotFound(err) {
			return c.Explain(err)
		}
	}
	return nil
}

func (c *Cluster) wasRestored() bool {
	return errors.Is(context.Cause(c.lifetime), ErrRestored)
}

// countOn makes a feed's failures those of the whole connection, if every pass needs its kind.
func (c *Cluster) countOn(f *feed) {
	c.feedsMutex.Lock()
	defer c.feedsMutex.Unlock()
	for _, resource := range builtIn {
		if resource == f.resource {
			c.essentialFeeds = append(c.essentialFeeds, f)
		}
	}
}
