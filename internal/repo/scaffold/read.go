package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// load reads the working tree as a profile would have it read.
func (p *proposer) load(wanted selection) (*fleet.Snapshot, error) {
	profile, options := fleet.DefaultProfile(), p.options
	profile.Roots, profile.Charts = wanted.roots, wanted.charts
	profile.Exclude, profile.Namespace = wanted.exclude, wanted.namespace
	options.Profile, options.Roots = &profile, nil
	repository, err := source.Open(options)
	if err != nil {
		return nil, err
	}
	defer repository.Close()
	return repository.WorkingTree(p.ctx)
}

// read fills in what each place yields. The plain files of one directory are read together.
func (p *proposer) read(places []*place) error {
	groups := map[string][]*place{}
	for i, next := range places {
		key := fmt.Sprint(i)
		if p.isPlain(next) {
			key = path.Dir(next.path) + "/"
		}
		if seen := p.texts[next.path]; next.fault == "" && (!p.isPlain(next) || seen.hasCluster || seen.hasSource) {
			groups[key] = append(groups[key], next)
		}
	}
	for _, group := range groups {
		if err := p.readGroup(group, ""); err != nil {
			return err
		}
	}
	return nil
}

func (p *proposer) readGroup(group []*place, namespace string) error {
	wanted := selection{namespace: namespace}
	for _, next := range group {
		if next.chart != nil {
			wanted.charts = append(wanted.charts, *next.chart)
		} else {
			wanted.roots = append(wanted.roots, next.path)
		}
	}
	snapshot, err := p.load(wanted)
	if err != nil {
		return err
	}
	if len(group) > 1 && snapshot.Problems.Errors() > 0 { // Files may be alternatives, which clash only together.
		for _, next := range group {
			err = cmp.Or(err, p.readGroup([]*place{next}, namespace))
		}
		return err
	}
	if namespace == "" && slices.ContainsFunc(snapshot.Problems, lacksNamespace) {
		namespace = defaultNamespace
		if by := group[0].deployer; by != nil {
			namespace = cmp.Or(by.namespace, namespace)
		}
		return p.readGroup(group, namespace)
	}
	for _, next := range group {
		next.namespace = namespace
		p.fill(next, snapshot, len(group) == 1)
	}
	return nil
}

func lacksNamespace(problem fleet.Problem) bool { return problem.Path == "metadata.namespace" }

// fill gives a place its part of a snapshot.
func (p *proposer) fill(next *place, snapshot *fleet.Snapshot, isAlone bool) {
	isOwn := func(object *fleet.Object) bool { return isAlone || p.local(object.File) == next.path }
	for _, id := range slices.SortedFunc(maps.Keys(snapshot.Objects), fleet.ID.Compare) {
		if object := snapshot.Objects[id]; isOwn(object) {
			next.objects = append(next.objects, object)
		}
	}
	next.hasOtherKinds = slices.ContainsFunc(snapshot.Unmanaged, isOwn)
	for _, problem := range snapshot.Problems {
		isCause := problem.Severity == fleet.Error || problem.Code == code.WrappedCluster && !next.holdsCluster()
		if file := p.local(problem.File); isCause && next.fault == "" && (isAlone || file == next.path) {
			next.fault = problem.Place() + ": " + problem.Message
			if problem.Code == code.RootNotFound {
				next.fault = "Git ignores it; if it is real, commit it"
			}
		}
	}
}
