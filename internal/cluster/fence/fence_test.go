package fence_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/cluster/fence"
)

func TestWhenWritesPass(t *testing.T) {
	const validFor = 10 * time.Second
	renew := func(f *fence.Fence) { f.Renew(time.Now()) }
	wait := func() { time.Sleep(validFor - time.Second) }
	for name, test := range map[string]struct {
		history func(*fence.Fence)
		open    bool
	}{
		"before any renewal":           {func(*fence.Fence) {}, false},
		"after a renewal":              {renew, true},
		"after another led first":      {func(f *fence.Fence) { f.End(); renew(f) }, true},
		"renewed in time":              {func(f *fence.Fence) { renew(f); wait(); renew(f); wait() }, true},
		"at the deadline":              {func(f *fence.Fence) { renew(f); time.Sleep(validFor) }, false},
		"after a slow answer":          {func(f *fence.Fence) { f.Renew(time.Now().Add(-validFor)) }, false},
		"renewed after the deadline":   {func(f *fence.Fence) { renew(f); time.Sleep(validFor); renew(f) }, false},
		"renewed after the term's end": {func(f *fence.Fence) { renew(f); f.End(); renew(f) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := fence.New(validFor)
				test.history(f)
				if err := f.Check(httptest.NewRequest(http.MethodPatch, "/", nil)); (err == nil) != test.open {
					t.Errorf("a write gave %v, want open = %v", err, test.open)
				}
				if err := f.Check(httptest.NewRequest(http.MethodGet, "/", nil)); err != nil {
					t.Errorf("a read gave %v", err)
				}
			})
		})
	}
}

func TestARefusedWriteIsNotSent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it arrived") }))
	defer server.Close()
	shut := fence.FromContext(fence.NewContext(t.Context(), &fence.Fence{}))
	client := &http.Client{Transport: shut.Wrap(http.DefaultTransport)}
	response, err := client.Post(server.URL, "text/plain", nil)
	if err == nil {
		defer response.Body.Close()
	}
	if !errors.Is(err, fence.ErrShut) {
		t.Errorf("got %v", err)
	}
}
