package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/planner/reach"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// reasonTexts says why each input matters, and what spares the nodes where that needs no more context.
var reasonTexts = map[string]struct{ message, hint string }{
	code.ReleaseChanged:    {message: "the pool's release changes"},
	code.NodeConfigChanged: {message: "the documents in the pool's spec.config change"},
	code.TuningChanged: {
		"the tuning changes kernel arguments or a performance profile", "sysctls alone need no rollout",
	},
	code.PullSecretRenamed: {message: "the pull secret's name changes, and HyperShift hashes the name"},
	code.TrustBundleRenamed: {
		message: "the trust bundle is added, removed or renamed, and HyperShift hashes its name",
	},
	code.ProxyCARenamed: {message: "the proxy CA is added, removed or renamed, and HyperShift hashes its name"},
	code.RegistryCARenamed: {
		message: "the registry CA is added, removed or renamed, and HyperShift hashes its name",
	},
	code.SSHKeyChanged:       {message: "the SSH key changes, and HyperShift hashes its exact bytes"},
	code.ProxyChanged:        {message: "the nodes' proxy settings change; even the order of noProxy counts"},
	code.ImageConfigChanged:  {message: "the cluster's image settings change, and all of them are hashed"},
	code.MirrorsChanged:      {message: "imageContentSources changes; even its order counts"},
	code.TLSProfileChanged:   {message: "the TLS profile changes, which pools of 4.23 and later hash"},
	code.FIPSModeChanged:     {message: "FIPS mode changes"},
	code.NodeAPIProxyChanged: {message: "the proxy through which each node reaches the API server changes"},
	code.ProxyModeImageChanged: {
		"behind an HTTPS proxy, nodes run the control-plane-operator image, and that changes",
		"pin it with the annotation hypershift.openshift.io/control-plane-operator-image",
	},
	code.OSStreamChanged:        {message: "the pool's OS stream changes"},
	code.MachineTemplateChanged: {message: "the machine template changes"},
	code.AWSTagsChanged: {
		"the machines' AWS tags change, and this operator hashes them", "upgrade the operator to 4.20 or v0.1.64",
	},
	code.BootImageChanged:     {message: "the machines' boot image changes"},
	code.FailureDomainChanged: {"the machines' zone changes", "add a pool in the new zone instead"},
	code.UnknownPlatformField: {message: "a field under the pool's platform changes"},
}

// hintPaths names the field under which the planner files a hint for each reason.
var hintPaths = map[string]string{
	code.PullSecretRenamed: hypershift.PullSecretPath, code.TrustBundleRenamed: hypershift.TrustBundlePath,
	code.ProxyCARenamed: hypershift.ProxyCAPath, code.RegistryCARenamed: hypershift.RegistryCAPath,
	code.SSHKeyChanged: hypershift.SSHKeyPath, code.MirrorsChanged: hypershift.MirrorsPath,
}

func reasonFor(d *draft.Draft, pool *draft.Pool, difference hypershift.Difference) Reason {
	text := reasonTexts[difference.Code]
	id := fleet.NewID(difference.Kind, pool.ID.Namespace, difference.Name)
	reason := Reason{Code: difference.Code, Object: id.String(), Path: difference.Path, Message: text.message}
	if object := d.Object(id); !id.IsSource() && !isConfidential(d, object) {
		path := tree.ParsePath(difference.Path)
		reason.Message += fromTo(tree.Get(object.Before, path...), tree.Get(object.Plain, path...))
	}
	if difference.Doubt != "" {
		reason.Message += "; " + difference.Doubt
	}
	hintKey := hintPaths[difference.Code]
	if difference.Code == code.NodeConfigChanged {
		hintKey = draft.ConfigHint(pool.ID)
	}
	reason.Hint = cmp.Or(d.ClusterOf(pool.Cluster).Hints[hintKey], text.hint)
	return reason
}

// fromTo renders the step between two values, if they are short and can be told apart.
func fromTo(was, is any) string {
	if !isShort(was) || !isShort(is) {
		return ""
	}
	from, to := shorten(was, is), shorten(is, was)
	if from == to {
		return ""
	}
	return fmt.Sprintf(" (%s to %s)", from, to)
}

func isShort(value any) bool {
	switch value := value.(type) {
	case tree.Map, []any:
		return false
	case string:
		return len(value) <= 160 && !strings.Contains(value, "\n")
	}
	return true
}

// shorten renders a value. Of a release image it gives only the tag, if that tells it from the other.
func shorten(value, other any) string {
	if value == nil {
		return "unset"
	}
	tag := func(image string) string { return image[strings.LastIndex(image, ":")+1:] }
	text := fmt.Sprint(value)
	if hypershift.ParseRelease(text).Version != nil && !strings.Contains(text, "@") &&
		tag(text) != tag(fmt.Sprint(other)) {
		return tag(text)
	}
	return hypershift.WithoutPasswords(text)
}

// howAvoided says how gitsync spares the pool a rollout that a plain apply would cause,
// and whether anything reaches the nodes.
func howAvoided(d *draft.Draft, pool *draft.Pool, reason Reason) (how string, delivers bool) {
	cluster := d.ClusterOf(pool.Cluster)
	for _, alias := range cluster.Aliases {
		if alias.Path == reason.Path && reason.Object == cluster.ID.String() {
			isNew := !slices.Contains(cluster.Record.Aliases, alias)
			return "gitsync keeps the live name " + alias.Live + " and swaps the content", isNew
		}
	}
	if d.Object(pool.ID).Postponed && reason.Object == pool.ID.String() {
		return "this follows in a second rollout, once the control plane has finished its upgrade", false
	}
	if isWithheld(d, pool, reason) {
		return "gitsync withholds the field, and the node agent delivers it", true
	}
	return "the meaning is the same, so gitsync keeps the live value", false
}

func isWithheld(d *draft.Draft, pool *draft.Pool, reason Reason) bool {
	return slices.ContainsFunc(d.KeptFields, func(kept draft.KeptField) bool {
		return kept.ByAgent && slices.Contains(kept.Pools, pool) && kept.Object.String() == reason.Object
	})
}

// carrierDoubt says what was assumed of the syncer or the agent in deciding whether a reason rolls the pool.
func carrierDoubt(d *draft.Draft, pool *draft.Pool, reason Reason, isAvoided bool) string {
	if doubt := d.ClusterOf(pool.Cluster).Doubts[reason.Path]; doubt != "" {
		return doubt
	}
	if isAvoided && isWithheld(d, pool, reason) {
		return reach.Agent(d, pool.Cluster).Doubt
	}
	return ""
}

// releasedReason is for a pool that rolls for changes made while it stood still.
func releasedReason(d *draft.Draft, pool *draft.Pool) Reason {
	reason := Reason{Code: code.EarlierChangesReleased, Object: pool.ID.String(), Path: "spec.config"}
	switch pool.Current.Standstill {
	case draft.Paused:
		reason.Path = "spec.pausedUntil"
		if !hypershift.IsPaused(pool.Current.NodePool, d.Observed.Now) {
			reason.Object = pool.Cluster.String()
		}
	case draft.OnDelete:
		reason.Path = "spec.management.replace.strategy"
	}
	reason.Message = "this releases the changes made while the pool was " + string(
		cmp.Or(pool.Current.Standstill, draft.Stalled),
	)
	if len(pool.Record.Pending) > 0 {
		reason.Message += ": " + strings.Join(pool.Record.Pending, ", ")
	}
	return reason
}

// settingReasons lists the changes to a pool's spec that roll nothing.
func settingReasons(pool *draft.Pool, target draft.PoolState) []Reason {
	var reasons []Reason
	add := func(reason, key, message string) {
		reasons = append(reasons, Reason{Code: reason, Object: pool.ID.String(), Path: "spec." + key, Message: message})
	}
	was, is := tree.Object(pool.Current.NodePool, "spec"), tree.Object(target.NodePool, "spec")
	for _, key := range tree.Keys(was, is) {
		if tree.Equal(was[key], is[key]) {
			continue
		}
		switch key {
		case "replicas", "autoScaling":
			// Where one of the two takes the other's place, only the new one is named.
			dropsBoth := key == "replicas" && is["autoScaling"] == nil
			if is[key] != nil || dropsBoth {
				add(code.PoolScaled, key,
					"the pool goes from "+sizeText(pool.Current.NodePool)+" to "+sizeText(target.NodePool)+" nodes")
			}
		case "nodeLabels", "taints":
			add(code.NodeLabelsChanged, key,
				"HyperShift sets these only on new Nodes, so gitsync patches the existing ones")
		case "platform":
			changesTemplate := len(
				hypershift.Compare(pool.Current.AllInputs, target.AllInputs)) > len(pool.Differences(target))
			if hypershift.UpdatesInPlace(target.NodePool) && changesTemplate {
				add(code.NewMachinesOnly, key, "an InPlace pool keeps its machines, so only new ones get this")
			}
		case "management", "pausedUntil", "nodeDrainTimeout", "nodeVolumeDetachTimeout":
			add(code.PoolSettingChanged, key, "the setting changes, and no node does")
		}
	}
	return reasons
}

var extentTexts = map[reach.Extent]string{
	reach.NewNodes:     "new nodes get it",
	reach.AllNodes:     "running nodes get it in place",
	reach.NewNodesOnly: "new nodes get it, and running nodes do not",
}

func rotationReason(rotation reach.Rotation, isEncrypted bool) Reason {
	reason, what, verb := code.CARotated, "the CA", " changes"
	if rotation.Path == hypershift.PullSecretPath {
		reason, what = code.PullSecretRotated, "the pull secret"
	}
	if isEncrypted {
		verb = " may have changed"
	}
	message := what + verb + "; " + extentTexts[rotation.Extent]
	if rotation.Doubt != "" {
		message += "; " + rotation.Doubt
	}
	return Reason{Code: reason, Object: rotation.Source.String(), Path: "data", Message: message}
}

func sizeText(pool tree.Map) string {
	least, most := hypershift.Size(pool)
	if least == most {
		return fmt.Sprint(least)
	}
	return fmt.Sprintf("%d-%d", least, most)
}
