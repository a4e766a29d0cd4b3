package forge_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/cluster/fence"
	"github.com/gitsync-hcp/gitsync/internal/output/forge"
)

func TestNothingIsPostedWithoutTheLease(t *testing.T) {
	for _, kind := range []forge.Kind{forge.GitHub, forge.GitLab, forge.Gitea} {
		// This stands in for a forge on which the commit has no status yet.
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.Method != http.MethodGet {
				t.Errorf("%s got %s %s", kind, request.Method, request.URL.Path)
			}
			if strings.HasSuffix(request.URL.Path, "/status") {
				fmt.Fprint(w, "{}")
			} else {
				fmt.Fprint(w, "[]")
			}
		}))
		t.Cleanup(server.Close)
		token := func(context.Context) (string, error) { return "token", nil }
		client, err := forge.New(forge.Config{Kind: kind, URL: server.URL, Repository: "example/fleet", Token: token})
		if err != nil {
			t.Fatal(err)
		}
		ctx := fence.NewContext(t.Context(), &fence.Fence{})
		err = client.SetStatus(ctx, strings.Repeat("a", 40), forge.Status{Context: "gitsync", State: forge.Success})
		if err == nil || !strings.Contains(err.Error(), fence.ErrShut.Error()) {
			t.Errorf("%s: got %v", kind, err)
		}
	}
}
