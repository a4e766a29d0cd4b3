package source_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const (
	profileHead = "apiVersion: gitsync.hcp/v1\nkind: Profile\n"
	profile     = profileHead + "roots: [clusters/*]\n"
	// password is the value that no message may show.
	password = "hunter2hunter2"
)

// files maps paths to their content.
type files map[string]string

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n  namespace: clusters\ndata:\n  key: %s\n",
		name, value)
}

func secret(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\n  namespace: clusters\nstringData:\n  key: %s\n",
		name, value)
}

func pool(name string) string {
	return fmt.Sprintf(`apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata:
  name: %s
  namespace: clusters
spec:
  clusterName: prod
  replicas: 2
`, name)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t testing.TB, file string) []byte {
	t.Helper()
	text, err := os.ReadFile(file)
	check(t, err)
	return text
}

// newRepo makes a repository with a profile and the files, which are not committed yet.
func newRepo(t *testing.T, content files) *testenv.Repo {
	t.Helper()
	repo := testenv.NewRepo(t)
	repo.Write(source.ProfileFile, profile)
	write(repo, content)
	return repo
}

// write puts the files in the working tree, and removes those whose content is "-".
func write(repo *testenv.Repo, content files) {
	for file, text := range content {
		if text == "-" {
			repo.Remove(file)
		}
	}
	for file, text := range content {
		if text != "-" {
			repo.Write(file, text)
		}
	}
}

func open(t *testing.T, options source.Options) *source.Repository {
	t.Helper()
	repository, err := source.Open(options)
	check(t, err)
	t.Cleanup(repository.Close)
	return repository
}

func read(t *testing.T, repository *source.Repository, revision string) *fleet.Snapshot {
	t.Helper()
	commit, err := repository.Resolve(t.Context(), revision)
	check(t, err)
	snapshot, err := repository.Snapshot(t.Context(), commit)
	check(t, err)
	return snapshot
}

// readFiles reads the files and a profile as a working tree.
func readFiles(t *testing.T, content files, keys ...source.Keys) *fleet.Snapshot {
	t.Helper()
	options := source.Options{Location: newRepo(t, content).Dir}
	if len(keys) > 0 {
		options.Keys = keys[0]
	}
	snapshot, err := open(t, options).WorkingTree(t.Context())
	check(t, err)
	return snapshot
}

// contents returns each object's content by its name.
func contents(snapshot *fleet.Snapshot) map[string]tree.Map {
	all := map[string]tree.Map{}
	for id, object := range snapshot.Objects {
		all[id.String()] = object.Content
	}
	return all
}

func find(t *testing.T, snapshot *fleet.Snapshot, kind, name string) *fleet.Object {
	t.Helper()
	object := snapshot.Objects[fleet.NewID(kind, "clusters", name)]
	if object == nil {
		t.Fatalf("there is no %s %s; problems: %v", kind, name, snapshot.Problems)
	}
	return object
}

func wantEqual(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantObjects checks that a snapshot has these objects and no problem.
func wantObjects(t *testing.T, snapshot *fleet.Snapshot, names ...string) {
	t.Helper()
	var got []string
	for id := range snapshot.Objects {
		got = append(got, id.Name)
	}
	slices.Sort(got)
	wantEqual(t, "objects", names, got)
	if len(snapshot.Problems)+len(snapshot.Unreadable) > 0 {
		t.Errorf("problems: %v; unreadable: %v", snapshot.Problems, snapshot.Unreadable)
	}
}

// wantProblem checks that a snapshot has one problem, an error that says all the parts,
// and that what it concerns cannot be taken as deleted.
func wantProblem(t *testing.T, snapshot *fleet.Snapshot, code string, parts ...string) {
	t.Helper()
	if len(snapshot.Problems) != 1 || snapshot.Problems[0].Code != code || snapshot.Problems.Errors() != 1 {
		t.Fatalf("want one error %s, got %+v", code, snapshot.Problems)
	}
	wantError(t, snapshot.Problems[0], parts...)
	if len(snapshot.Unreadable)+len(snapshot.Rejected)+len(snapshot.Objects) == 0 {
		t.Error("the object would read as deleted")
	}
}

// wantError checks that an error says all the parts and keeps the password to itself.
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the message lacks %q: %v", part, err)
		}
	}
	if strings.Contains(err.Error(), "hunter") || strings.Contains(err.Error(), encode("hunter")) {
		t.Errorf("the message shows a secret: %v", err)
	}
}

func encode(value string) string {
	return base64.StdEncoding.EncodeToString([]byte(value))
}
