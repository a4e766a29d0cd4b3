package propagate

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

// marksAfter returns a pool's marks once its spec has gone, at fixtures.Now, from one that was delivered to another.
func marksAfter(before, after string) poolMarks {
	key := state.Key("a key for tests")
	was, is := fixtures.Decode("spec: {"+before+"}"), fixtures.Decode("spec: {"+after+"}")
	record := state.Pool{Applied: "earlier", NodeKeys: hypershift.NodeKeys(was)}
	record.NodeMarks = record.MarksFor(was, key, fixtures.Now.Add(-time.Hour)).Delivered()
	return poolMarks{pool: is, declared: record.NodeKeys, history: record.MarksFor(is, key, fixtures.Now)}
}

func describeMarks(node *corev1.Node) string {
	var marks []string
	for name, value := range node.Labels {
		marks = append(marks, name+"="+value)
	}
	for _, taint := range node.Spec.Taints {
		marks = append(marks, taint.ToString())
	}
	slices.Sort(marks)
	return strings.Join(marks, " ")
}

func TestWhichMarksANodeGets(t *testing.T) {
	const (
		taint = "taints: [{key: t, effect: NoSchedule}]"
		older = "metadata: {creationTimestamp: '2000-01-01T00:00:00Z'"
		newer = "metadata: {creationTimestamp: '2100-01-01T00:00:00Z'"
	)
	for name, test := range map[string]struct{ before, after, node, want string }{
		"a new taint":                        {"", taint, older + "}", "t:NoSchedule"},
		"a later Node has had it":            {"", taint, newer + "}", ""},
		"a removed taint stays removed":      {taint, taint + ", nodeLabels: {l: a}", older + "}", "l=a"},
		"an edited label stays edited":       {"nodeLabels: {l: a}", "nodeLabels: {l: a}", older + ", labels: {l: b}}", "l=b"},
		"a later Node with an old label":     {"nodeLabels: {l: a}", "nodeLabels: {l: b}", newer + ", labels: {l: a}}", "l=b"},
		"only the pool's labels are dropped": {"nodeLabels: {l: a}", "", older + ", labels: {l: a, theirs: a}}", "theirs=a"},
		"a new value brings a taint back": {
			taint, "taints: [{key: t, value: v, effect: NoSchedule}]", older + "}", "t=v:NoSchedule",
		},
		"the Node's own note wins": {
			"", taint, older + `, annotations: {gitsync.hcp/given: '{"taint:t:NoSchedule":""}'}}`, "",
		},
		"a damaged note is none": {taint, taint, older + ", annotations: {gitsync.hcp/given: oops}}", ""},
		"the first release gave it the taint": {
			taint, taint, older + ", annotations: {gitsync.hcp/owned: 'taint:t:NoSchedule'}}", "",
		},
		"the first release had yet to": {taint, taint, older + ", annotations: {gitsync.hcp/owned: ''}}", "t:NoSchedule"},
	} {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{}
			if err := yaml.Unmarshal([]byte(test.node), node); err != nil {
				t.Fatal(err)
			}
			marks := marksAfter(test.before, test.after)
			wanted, _ := marks.on(node, true)
			if got := describeMarks(wanted); got != test.want {
				t.Fatalf("the Node gets %q, want %q", got, test.want)
			}
			wanted.Labels, wanted.Spec.Taints = nil, nil
			if again, _ := marks.on(wanted, true); describeMarks(again) != "" {
				t.Errorf("the Node gets %q a second time", describeMarks(again))
			}
		})
	}
}

func TestAnEvictingTaintStaysDueUntilItIsAllowed(t *testing.T) {
	marks := marksAfter("", "taints: [{key: t, effect: NoExecute}]")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(fixtures.Now)}}
	node, evicts := marks.on(node, false)
	if evicts || describeMarks(node) != "" {
		t.Fatalf("without consent the Node gets %q", describeMarks(node))
	}
	marks.history = marks.history.Delivered()
	if node, evicts = marks.on(node, true); !evicts || describeMarks(node) != "t:NoExecute" {
		t.Errorf("with consent the Node gets %q", describeMarks(node))
	}
}
