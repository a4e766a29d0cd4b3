package source_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/pkg/source"
)

func TestMergeAgreesWithGit(t *testing.T) {
	const a, b, c, moved = "clusters/a/a.yaml", "clusters/b/b.yaml", "clusters/b/c.yaml", "clusters/new/deep/a.yaml"
	text := configMap("a", "x") + "  k1: v\n  k2: v\n  k3: v\n  k4: v\n  k5: v\n"
	edit := func(pairs ...string) files { return files{a: strings.NewReplacer(pairs...).Replace(text)} }
	repo := newRepo(t, files{a: text, b: pool("b"), c: secret("c", "x"),
		source.ProfileFile: profileHead + "roots: [clusters/*, clusters/b]\n"})
	start := repo.Commit("start")

	for _, test := range []struct {
		name       string
		base, head files
		conflict   bool
	}{
		{"base unchanged", nil, edit("k1", "head"), false},
		{"base gained a change", files{b: pool("other")}, edit("k1", "head"), false},
		{"lines apart", edit("k1", "base"), edit("k3", "head"), false},
		{"same edit and another", edit("k1", "both"), edit("k1", "both", "k4", "head"), false},
		{"insert and delete", edit("  k1: v\n", ""), edit("k4: v\n", "k4: v\n  new: v\n"), false},
		{"final newline", edit("k1", "base"), edit("k5: v\n", "k5: v"), false},
		{"same line", edit("k1", "base"), edit("k1", "head"), true},
		{"neighbouring lines", edit("k1", "base"), edit("k2", "head"), true},
		{"both append", files{a: text + "  base: v\n"}, files{a: text + "  head: v\n"}, true},
		{"both add the same", files{moved: pool("new")}, files{moved: pool("new")}, false},
		{"both add", files{moved: pool("base")}, files{moved: pool("head")}, true},
		{"edit and delete", edit("k1", "base"), files{a: "-"}, true},
		{"directory emptied by both", files{b: "-"}, files{c: "-"}, false},
		{"directory deleted and added to", files{"clusters/b": "-"}, files{"clusters/b/d.yaml": configMap("d", "x")}, false},
		{"base moves what head edits", files{a: "-", moved: text}, edit("k1", "head"), false},
		{"head moves what base edits", edit("k1", "base"), files{a: "-", moved: text}, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			branch := func(content files) string {
				repo.Git("checkout", "-qf", "--detach", start)
				write(repo, content)
				return repo.Commit(fmt.Sprint(content))
			}
			head, base := branch(test.head), branch(test.base)
			got, err := open(t, source.Options{Location: repo.Dir}).Merge(t.Context(), base, head)

			merge := exec.Command("git", "-c", "user.name=t", "-c", "user.email=t@example.com", "merge", "--no-edit", head)
			merge.Dir = repo.Dir
			merge.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
			wantEqual(t, "Git finds a conflict", test.conflict, merge.Run() != nil)
			if conflict, ok := errors.AsType[*source.ConflictError](err); ok || test.conflict {
				wantError(t, err, "conflict")
				wantEqual(t, "conflicts", strings.Fields(repo.Git("diff", "--name-only", "--diff-filter=U")), conflict.Files)
				return
			}
			check(t, err)
			wantEqual(t, "merge", described(read(t, open(t, source.Options{Location: repo.Dir}), "HEAD")), described(got))
		})
	}

	repo.Git("checkout", "-q", "--orphan", "unrelated")
	_, err := open(t, source.Options{Location: repo.Dir}).Merge(t.Context(), start, repo.Commit("unrelated"))
	wantError(t, err, "share no history")
}

func TestPullRequestIsFetchedAndFollowsNoURL(t *testing.T) {
	s := newServed(t)
	s.push("a")
	repository := open(t, s.https(t))
	base := read(t, repository, "main").Revision
	write(s.Repo, files{
		"clusters/b.yaml":  pool("b"),
		source.ProfileFile: withCRDs(fmt.Sprintf("{git: {url: %q, ref: v1}}", forbiddenServer(t))),
	})
	s.Commit("proposal")
	s.Git("push", "-q", s.GitServer.Dir, "HEAD:refs/pull/1/head")

	head, err := repository.Resolve(t.Context(), "refs/pull/1/head")
	check(t, err)
	merged, err := repository.Merge(t.Context(), base, head)
	check(t, err)
	wantObjects(t, merged, "a", "b")
}
