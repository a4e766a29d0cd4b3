package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

var builtInKinds = map[string]string{
	hypershift.HostedCluster: hypershift.Group, hypershift.NodePool: hypershift.Group,
	hypershift.Secret: "", hypershift.ConfigMap: "", "Namespace": "",
	maker.ExternalSecret: maker.Groups[maker.ExternalSecret], maker.SealedSecret: maker.Groups[maker.SealedSecret],
	maker.Certificate: maker.Groups[maker.Certificate],
}

func isManaged(id fleet.ID, extraKinds []string) bool {
	if group, builtIn := builtInKinds[id.Kind]; builtIn && group == id.Group {
		return true
	}
	return slices.ContainsFunc(extraKinds, func(kind string) bool {
		// The profile may write Kind, Kind.group, group/Kind or group/version/Kind.
		inGroup := id.Group == "" || strings.HasPrefix(kind, id.Group+"/")
		matchesWithSlash := inGroup && strings.HasSuffix(kind, "/"+id.Kind)
		return kind == id.Kind || kind == id.Kind+"."+id.Group || matchesWithSlash
	})
}

// assemble gathers the units' objects and problems into the snapshot.
func assemble(snapshot *fleet.Snapshot, units []*unit) {
	count := 0
	for _, unit := range units {
		count += len(unit.objects)
	}
	if count > maxObjects {
		snapshot.Unreadable = append(snapshot.Unreadable, ".")
		message := fmt.Sprintf("the revision holds more than %d objects; split the roots between instances", maxObjects)
		problem := fleet.Problem{Severity: fleet.Error, Code: code.LimitExceeded, Message: message}
		snapshot.Problems = append(snapshot.Problems, problem)
		return
	}
	snapshot.Objects, snapshot.Causes = make(map[fleet.ID]*fleet.Object, count), map[string]fleet.Problem{}
	for _, unit := range units {
		snapshot.Problems = append(snapshot.Problems, unit.problems...)
		snapshot.Rejected = append(snapshot.Rejected, unit.rejected...)
		snapshot.Absent = append(snapshot.Absent, unit.absent...)
		if unit.unreadable {
			snapshot.Unreadable = append(snapshot.Unreadable, unit.path)
			if len(unit.problems) > 0 {
				snapshot.Causes[unit.path] = unit.problems.Sorted()[0]
			}
		}
		for _, object := range unit.objects {
			problems, isSkipped := whySkipped(object, unit, snapshot.Profile)
			snapshot.Problems = append(snapshot.Problems, problems...)
			switch first := snapshot.Objects[object.ID]; {
			case isSkipped:
				snapshot.Skipped, snapshot.Unmanaged = append(snapshot.Skipped, object.ID), append(snapshot.Unmanaged, object)
			case first == nil:
				snapshot.Objects[object.ID] = object
			case mayRepeat(first, object, unit) && sameContent(first, object):
			default:
				snapshot.Rejected = append(snapshot.Rejected, object.ID)
				snapshot.Problems = append(snapshot.Problems, duplicateProblem(first, object, unit))
			}
		}
	}
	for _, id := range snapshot.Rejected {
		delete(snapshot.Objects, id)
	}
	excuseTemplates(snapshot)
}

// mayRepeat reports whether an object may be declared again with the same content. Every render of HyperShift's CLI
// starts with the Namespace, and overlays of one base, or releases of one chart, may all yield one pull secret.
func mayRepeat(first, second *fleet.Object, from *unit) bool {
	isRendered := first.Trace != nil && second.Trace != nil && second.Cluster() == fleet.ID{}
	return second.ID.Kind == "Namespace" || isRendered || from.built && first.File == second.File
}

// whySkipped reports whether gitsync leaves an object alone, and what there is to say of that.
func whySkipped(object *fleet.Object, from *unit, profile fleet.Profile) (problems fleet.Problems, isSkipped bool) {
	managed, inside := isManaged(object.ID, profile.ExtraKinds), from.wrapped[object]
	switch mark := from.marks[object]; {
	case managed && mark != "":
		return fleet.Problems{object.Problem(fleet.Warning, code.MarkedHandsOff, "metadata",
			"gitsync neither applies nor deletes this object, since it has "+mark+"; remove that to have it applied")}, true
	case inside != "":
		severity := fleet.Warning
		if managed {
			severity = fleet.Error // Applying it would change the cluster past every gate.
		}
		return fleet.Problems{object.Problem(severity, code.WrappedCluster, "", fmt.Sprintf(
			"this holds a %s, whose changes gitsync can neither plan nor gate; commit the %[1]s as a manifest of its own",
			inside))}, !managed
	case !managed:
		return fleet.Problems{object.Problem(fleet.Warning, code.KindNotManaged, "kind", fmt.Sprintf(
			"gitsync skips this object; add %s to extraKinds to manage it, or exclude the file", object.ID.Kind))}, true
	}
	return nil, false
}

// duplicateProblem reports the second definition of an object, which the given unit yielded.
func duplicateProblem(first, second *fleet.Object, from *unit) fleet.Problem {
	other := first.Problem(fleet.Error, "", "", "")
	message := fmt.Sprintf("the object is also defined at %s:%d; keep one definition", other.File, other.Line)
	if from.built && first.File == second.File {
		message = fmt.Sprintf("%s and another root both build this object, with different content; "+
			"rename it in one of them", from.path)
	}
	return second.Problem(fleet.Error, code.DuplicateObject, "metadata.name", message)
}
