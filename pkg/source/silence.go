package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptrace"
	"time"

	"github.com/go-git/go-git/v5/storage/filesystem"
)

// maxSilence is how long a Git server may send nothing. It is a variable for tests.
var maxSilence = 30 * time.Second

var errSilent = errors.New("the server sent nothing")

// silenceWatch ends a call to a Git server that has gone silent, and lets one go on that makes progress.
// go-git does not show its HTTP connections, so progress is the start of a response, a message, or part of a pack.
type silenceWatch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func watchSilence(ctx context.Context) *silenceWatch {
	w := &silenceWatch{}
	ctx, w.cancel = context.WithCancelCause(ctx)
	silent := fmt.Errorf("%w for %s", errSilent, maxSilence)
	w.timer = time.AfterFunc(maxSilence, func() { w.cancel(silent) })
	w.ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: w.heard})
	return w
}

func (w *silenceWatch) heard() { w.timer.Reset(maxSilence) }

func (w *silenceWatch) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// explain replaces the error of a call that the watch has ended.
func (w *silenceWatch) explain(err error) error {
	if cause := context.Cause(w.ctx); errors.Is(cause, errSilent) {
		return cause
	}
	return err
}

// Write takes the server's progress messages, which it sends while it prepares a pack.
func (w *silenceWatch) Write(message []byte) (int, error) {
	w.heard()
	return len(message), nil
}

// watchedStorage tells a watch of each part of a pack that arrives.
type watchedStorage struct {
	*filesystem.Storage
	watch *silenceWatch
}

// PackfileWriter implements storer.PackfileWriter.
func (s watchedStorage) PackfileWriter() (io.WriteCloser, error) {
	pack, err := s.Storage.PackfileWriter()
	return watchedPack{pack, s.watch}, err
}

type watchedPack struct {
	pack  io.WriteCloser
	watch *silenceWatch
}

func (p watchedPack) Write(part []byte) (int, error) {
	p.watch.heard()
	return p.pack.Write(part)
}

// Close indexes the pack, which may take long and needs nothing from the server.
func (p watchedPack) Close() error {
	p.watch.timer.Stop()
	return p.pack.Close()
}
