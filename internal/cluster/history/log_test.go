package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestTheHistoryIsBoundedAndKeepsWhatTwoWritersAdd(t *testing.T) {
	client := kubernetes.NewForConfigOrDie(testenv.NewAPIServer(t).Config)
	open := func() *Log { return Open(client, "prod", "gitsync", time.Now) }
	writers := []*Log{open(), open()}

	// What cannot be written is kept for the next time.
	writers[0].Note(Entry{Kind: Paused})
	if err := writers[0].Flush(t.Context(), "", ""); err == nil {
		t.Fatal("it wrote to a namespace that does not exist")
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "gitsync"}}
	if _, err := client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	if err := writers[0].Flush(t.Context(), "", ""); err != nil {
		t.Fatal(err)
	}
	if entries, err := open().Read(t.Context()); err != nil || len(entries) != 1 || entries[0].By == "" {
		t.Fatalf("the history is %+v, %v", entries, err)
	}

	const commits = 150
	for commit := range commits {
		writer := writers[commit%2]
		for i := range maxClusters {
			cluster := fleet.NewID("HostedCluster", strings.Repeat("n", 50), fmt.Sprint(i))
			writer.Notice(t.Context(), event.Applied{About: event.About{Object: cluster}, Commit: fmt.Sprint(commit)})
		}
		if err := writer.Flush(t.Context(), fmt.Sprint(commit), "an author"); err != nil {
			t.Fatal(err)
		}
	}
	entries, err := open().Read(t.Context())
	pages, _ := writers[0].pages.list(t.Context())
	if err != nil || len(pages) > pagesKept || len(entries) >= commits || len(entries) < commits/2 {
		t.Fatalf("%d pages hold %d entries, %v", len(pages), len(entries), err)
	}
	for i, entry := range entries {
		if want := fmt.Sprint(commits - len(entries) + i); entry.Commit != want || len(entry.Clusters) != maxClusters || entry.Author == "" {
			t.Fatalf("entry %d is of commit %s and %d clusters, want %s and all", i, entry.Commit, len(entry.Clusters), want)
		}
	}
}
