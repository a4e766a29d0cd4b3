package plan_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestMain(m *testing.M) {
	// Flags on the command line are parsed later, so -rapid.seed=0 -rapid.checks=1000 still searches further.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// In the aws base, prod has the Replace pools prod-web (3 nodes) and prod-batch (2) and the InPlace pool prod-db (2).
// stage has the Replace pool stage-web (2). Both run 4.19 and share a pull secret.
const (
	prod  = "HostedCluster/prod"
	stage = "HostedCluster/stage"
	web   = "NodePool/prod-web"
	batch = "NodePool/prod-batch"
	db    = "NodePool/prod-db"
)

type edits = []fixtures.Edit

var (
	set     = fixtures.Set
	put     = fixtures.Source
	drop    = fixtures.Delete
	profile = fixtures.Profile

	agentOn = profile("inPlace: {agent: {image: agents.example.com/gitsync-agent@sha256:" + strings.Repeat("a", 64) + "}}")
)

func release(object, version string) fixtures.Edit {
	return set(object, "spec.release.image", fixtures.Release(version))
}

func annotate(object, key, value string) fixtures.Edit {
	return set(object, "metadata.annotations["+key+"]", fmt.Sprintf("%q", value))
}

var crds = sync.OnceValue(func() []*fleet.CRD {
	directory, err := testenv.CRDs()
	if err != nil {
		panic(err)
	}
	read, err := source.ReadCRDs(directory)
	if err != nil {
		panic(err)
	}
	return read
})

// change is a step from a base with some edits to the same with more.
type change struct {
	// base is aws if empty.
	base          string
	before, after edits
	// schemas has the plan validate against the CRDs.
	schemas bool
}

func (c change) repos() (from, to fixtures.Repo) {
	if c.base == "" {
		c.base = "aws"
	}
	from = fixtures.Base(c.base).With(operator("main")).With(c.before...)
	return from, from.With(c.after...)
}

func (c change) plan() *plan.Plan {
	from, to := c.repos()
	options := plan.Options{Now: fixtures.Now}
	if c.schemas {
		options.CRDs = crds()
	}
	return plan.Between(from.Snapshot(), to.Snapshot(), options)
}

func text(p *plan.Plan) string {
	var out strings.Builder
	report.Terminal{Out: &out}.Plan(p)
	return out.String()
}

// verdicts sums up the pools as "name:action". A "!" marks a rollout that gitsync avoids, and a "?" a doubt.
func verdicts(p *plan.Plan) string {
	var all []string
	for _, pool := range p.Pools {
		verdict := pool.Name + ":" + string(pool.Action)
		if pool.StockRollout && !pool.Action.Rolls() {
			verdict += "!"
		}
		if !pool.Certain {
			verdict += "?"
		}
		all = append(all, verdict)
	}
	return strings.Join(all, " ")
}

// effects maps each changed field, as "Kind/name path", to its effect.
func effects(p *plan.Plan) map[string]plan.Effect {
	found := map[string]plan.Effect{}
	for _, change := range p.Changes {
		for _, field := range change.Fields {
			found[strings.Replace(change.Object, "/clusters/", "/", 1)+" "+field.Path] = field.Effect
		}
	}
	return found
}

func problemsOf(p *plan.Plan, code string) fleet.Problems {
	return slices.DeleteFunc(slices.Clone(p.Problems), func(problem fleet.Problem) bool { return problem.Code != code })
}

func expect[T any](t *testing.T, p *plan.Plan, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s\nin the plan:\n%s", what, diff, text(p))
	}
}

func expectText(t *testing.T, p *plan.Plan, want string) {
	t.Helper()
	if !strings.Contains(text(p), want) {
		t.Errorf("the plan does not say %q:\n%s", want, text(p))
	}
}
