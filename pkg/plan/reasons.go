package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// reasonTexts says why each input matters, and what spares the nodes where that needs no more context.
var reasonTexts = map[string]struct{ message, hint string }{
	code.ReleaseChanged:         {message: "the pool's release changes"},
	code.NodeConfigChanged:      {message: "the documents in the pool's spec.config change"},
	code.TuningChanged:          {"the tuning changes kernel arguments or a performance profile", "sysctls alone need no rollout"},
	code.PullSecretRenamed:      {message: "the pull secret's name changes, and HyperShift hashes the name"},
	code.TrustBundleRenamed:     {message: "the trust bundle is added, removed or renamed, and HyperShift hashes its name"},
	code.ProxyCARenamed:         {message: "the proxy CA is added, removed or renamed, and HyperShift hashes its name"},
	code.RegistryCARenamed:      {message: "the registry CA is added, removed or renamed, and HyperShift hashes its name"},
	code.SSHKeyChanged:          {message: "the SSH key changes, and HyperShift hashes its exact bytes"},
	code.ProxyChanged:           {message: "the nodes' proxy settings change; even the order of noProxy counts"},
	code.ImageConfigChanged:     {message: "the cluster's image settings change, and all of them are hashed"},
	code.MirrorsChanged:         {message: "imageContentSources changes; even its order counts"},
	code.TLSProfileChanged:      {message: "the TLS profile changes, which pools of 4.23 and later hash"},
	code.FIPSModeChanged:        {message: "FIPS mode changes"},
	code.NodeAPIProxyChanged:    {message: "the proxy through which each node reaches the API server changes"},
	code.ProxyModeImageChanged:  {"behind an HTTPS proxy, nodes run the control-plane-operator image, and that changes", "pin it with the annotation hypershift.openshift.io/control-plane-operator-image"},
	code.OSStreamChanged:        {message: "the pool's OS stream changes"},
	code.MachineTemplateChanged: {message: "the machine template changes"},
	code.BootImageChanged:       {message: "the machines' boot image changes"},
	code.FailureDomainChanged:   {"the machines' zone changes", "add a pool in the new zone instead"},
	code.UnknownPlatformField:   {message: "a field under the pool's platform changes"},
}

// hintPaths names the field under which the planner files a hint for each reason.
var hintPaths = map[string]string{
	code.PullSecretRenamed: hypershift.PullSecretPath, code.TrustBundleRenamed: hypershift.TrustBundlePath,
	code.ProxyCARenamed: hypershift.ProxyCAPath, code.RegistryCARenamed: hypershift.RegistryCAPath,
	code.SSHKeyChanged: hypershift.SSHKeyPath, code.MirrorsChanged: hypershift.MirrorsPath,
}

func (pl *pool) reasonFor(difference hypershift.Difference) Reason {
	text := reasonTexts[difference.Code]
	id := fleet.NewID(difference.Kind, pl.id.Namespace, difference.Name)
	reason := Reason{Code: difference.Code, Object: id.String(), Path: difference.Path, Message: text.message}
	it, path := pl.planner.item(id), tree.ParsePath(difference.Path)
	if was, is := tree.Get(it.before, path...), tree.Get(it.stock, path...); !id.IsSource() && !pl.planner.confidential(it) && isShort(was) && isShort(is) && was != is {
		if from, to := shorten(was, is), shorten(is, was); from != to {
			reason.Message += fmt.Sprintf(" (%s to %s)", from, to)
		}
	}
	if difference.Doubt != "" {
		reason.Message += "; " + difference.Doubt
	}
	hintPath := hintPaths[difference.Code]
	if difference.Code == code.NodeConfigChanged {
		hintPath = pl.id.Name + "/config"
	}
	reason.Hint = cmp.Or(pl.cluster.hints[hintPath], text.hint)
	return reason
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
	if hypershift.ParseRelease(text).Version != nil && !strings.Contains(text, "@") && tag(text) != tag(fmt.Sprint(other)) {
		return tag(text)
	}
	return hypershift.WithoutPasswords(text)
}

// describePool says what the change does to a pool. ok is false if it does nothing.
func (p *planner) describePool(pl *pool) (described Pool, ok bool) {
	least, most := pl.nodes()
	described = Pool{Namespace: pl.id.Namespace, Name: pl.id.Name, Cluster: pl.cluster.id.Name, Nodes: most, Action: None, Certain: true, Reasons: []Reason{}}
	if least != most {
		described.MinNodes = &least
	}
	switch {
	case pl.before == nil:
		described.Action = Create
		return described, pl.target != nil
	case p.deletionOf(pl.item) != nil:
		described.Action = Delete
		if !p.goes(pl.item) {
			described.When = Blocked
		}
		return described, true
	}

	plain := hypershift.Compare(pl.inputsBefore(), pl.inputs(stock))
	actual := hypershift.Compare(pl.inputsBefore(), pl.inputs(target))
	described.StockRollout = pl.rolls(stock)
	if len(plain) > 0 {
		described.Held = pl.hold(stock)
	}
	for _, difference := range plain {
		reason := pl.reasonFor(difference)
		if !slices.ContainsFunc(actual, func(d hypershift.Difference) bool { return d.Code == difference.Code }) {
			how, delivers := p.avoidance(pl, reason)
			if reason.Message, reason.Hint = reason.Message+"; "+how, ""; delivers {
				described.Action = Patch
			}
		}
		described.Reasons = append(described.Reasons, reason)
	}
	if pl.lagging() && pl.rolls(target) && pl.outdated(pl.inputsBefore()) && (pl.hold(before) != poolStalled || len(plain) == 0 || len(pl.record.Pending) > 0) {
		described.Reasons = append(described.Reasons, pl.releasedReason())
	} else if len(plain) > 0 {
		described.Certain = slices.ContainsFunc(firstNonEmpty(actual, plain), func(d hypershift.Difference) bool { return d.Doubt == "" })
	}

	patches, certain := p.patchReasons(pl)
	if len(described.Reasons) == 0 {
		described.Certain = certain
	}
	if len(patches) > 0 || !tree.Equal(pl.before["spec"], pl.target["spec"]) {
		described.Action = Patch
	}
	described.Reasons = append(described.Reasons, patches...)
	if held := pl.hold(before); p.live == nil && !described.StockRollout && pl.hold(stock) == "" && (held == poolPaused || held == poolOnDelete) {
		reason := pl.releasedReason()
		reason.Message += ", if there were any; gitsync plan --live knows"
		described.Reasons, described.Certain = append(described.Reasons, reason), false
	}
	if u := pl.unit; u != nil && slices.Contains(u.gated, pl) {
		described.Rollout, described.When = u.id, u.when
		if slices.Contains(u.rolling, pl) {
			described.Action = Replace
			if hypershift.UpdatesInPlace(pl.target) {
				described.Action = Reboot
			}
			described.AtATime = hypershift.BatchSize(pl.target, most)
			described.Waves = (most + described.AtATime - 1) / described.AtATime
		}
	}
	return described, len(described.Reasons) > 0 || described.Action != None
}

func firstNonEmpty[T any](first, second []T) []T {
	if len(first) > 0 {
		return first
	}
	return second
}

// avoidance says how gitsync spares the pool a rollout that a plain apply would cause, and whether anything reaches the nodes.
func (p *planner) avoidance(pl *pool, reason Reason) (how string, delivers bool) {
	for _, alias := range pl.cluster.aliases {
		if alias.Path == reason.Path && reason.Object == pl.cluster.id.String() {
			isNew := !slices.Contains(pl.cluster.record.Aliases, alias)
			return "gitsync keeps the live name " + alias.Live + " and swaps the content", isNew
		}
	}
	if pl.postponed && reason.Object == pl.id.String() {
		return "this follows in a second rollout, once the control plane has finished its upgrade", false
	}
	if slices.ContainsFunc(p.deviations, func(d *deviation) bool {
		return d.effect == Withheld && slices.Contains(d.pools, pl) && d.it.id.String() == reason.Object
	}) {
		return "gitsync withholds the field, and the node agent delivers it", true
	}
	return "the meaning is the same, so gitsync keeps the live value", false
}

func (pl *pool) releasedReason() Reason {
	reason := Reason{Code: code.EarlierChangesReleased, Object: pl.id.String(), Path: "spec.config"}
	switch pl.hold(before) {
	case poolPaused:
		if reason.Path = "spec.pausedUntil"; !hypershift.IsPaused(pl.before, pl.planner.now) {
			reason.Object = pl.cluster.id.String()
		}
	case poolOnDelete:
		reason.Path = "spec.management.replace.strategy"
	}
	reason.Message = "this releases the changes made while the pool was " + cmp.Or(pl.hold(before), poolStalled)
	if len(pl.record.Pending) > 0 {
		reason.Message += ": " + strings.Join(pl.record.Pending, ", ")
	}
	return reason
}

// patchReasons lists what reaches the pool without a rollout, and warns of what does not reach its running nodes.
func (p *planner) patchReasons(pl *pool) (reasons []Reason, certain bool) {
	add := func(reason string, it *item, path, message string) {
		reasons = append(reasons, Reason{Code: reason, Object: it.id.String(), Path: path, Message: message})
	}
	was, is := tree.Object(pl.before, "spec"), tree.Object(pl.target, "spec")
	for _, key := range tree.Keys(was, is) {
		switch {
		case tree.Equal(was[key], is[key]):
		case key == "replicas" && is[key] != nil, key == "autoScaling" && is[key] != nil, key == "replicas" && is["autoScaling"] == nil:
			add(code.PoolScaled, pl.item, "spec."+key, "the pool goes from "+sizeText(pl.before)+" to "+sizeText(pl.target)+" nodes")
		case key == "nodeLabels" || key == "taints":
			add(code.NodeLabelsChanged, pl.item, "spec."+key, "HyperShift sets these only on new Nodes, so gitsync patches the existing ones")
		case key == "platform" && hypershift.UpdatesInPlace(pl.target) &&
			len(hypershift.Compare(pl.allInputs(before), pl.allInputs(target))) > len(hypershift.Compare(pl.inputsBefore(), pl.inputs(target))):
			add(code.NewMachinesOnly, pl.item, "spec.platform", "an InPlace pool keeps its machines, so only new ones get this")
		case slices.Contains([]string{"management", "pausedUntil", "nodeDrainTimeout", "nodeVolumeDetachTimeout"}, key):
			add(code.PoolSettingChanged, pl.item, "spec."+key, "the setting changes, and no node does")
		}
	}
	if added := noExecuteTaints(pl.target); !p.profile.InPlace.NoExecuteTaints && pl.hasNodes() &&
		slices.ContainsFunc(added, func(taint string) bool { return !slices.Contains(noExecuteTaints(pl.before), taint) }) {
		p.report(pl.problem(fleet.Warning, code.NoExecuteTaint, "spec.taints",
			"a NoExecute taint evicts pods, so only new Nodes get it; set inPlace.noExecuteTaints to add it to the existing ones, node by node"), pl.cluster)
	}

	certain = true
	for _, path := range hashedByName {
		name := nameAt(pl.cluster.target, path)
		source := p.item(aliasSource(pl.cluster, path, name))
		if name == "" || name != nameAt(pl.cluster.before, path) || source.before == nil || tree.Equal(source.before["data"], source.target["data"]) {
			continue
		}
		reason, what := code.CARotated, "the CA"
		if path == hypershift.PullSecretPath {
			reason, what = code.PullSecretRotated, "the pull secret"
		}
		verb := " changes"
		if hypershift.HoldsCiphertext(source.before) || hypershift.HoldsCiphertext(source.target) {
			verb, certain = " may have changed", false
		}
		add(reason, source, "data", what+verb+"; "+p.deliveryOf(pl, path, source))
	}
	return reasons, certain
}

// deliveryOf says how new content reaches a pool, and warns where it does not.
func (p *planner) deliveryOf(pl *pool, path string, source *item) string {
	c := pl.cluster
	if !p.profile.InPlace.RefreshBootPayload && path != hypershift.RegistryCAPath {
		p.report(source.problem(fleet.Warning, code.BootPayloadStale, "data",
			"new nodes of %s get the old content, and none can boot once ignition-server restarts; set inPlace.refreshBootPayload, or rename the %s to roll", c.id, source.id.Kind), c)
	}
	if !pl.hasNodes() || pl.rolls(target) {
		return "new nodes get it"
	}
	unsure := c.unsure
	why := p.obstacle(pl, path, source.before, source.target)
	if c.unsure = unsure; why == "" {
		return "running nodes get it in place"
	}
	p.report(source.problem(fleet.Warning, code.NotDeliveredToNodes, "data",
		"running nodes of %s keep the old content, so do not revoke it yet: %s", c.id, why), c)
	return "new nodes get it, and running nodes do not"
}

func sizeText(pool tree.Map) string {
	least, most := hypershift.Size(pool)
	if least == most {
		return fmt.Sprint(least)
	}
	return fmt.Sprintf("%d-%d", least, most)
}

func noExecuteTaints(pool tree.Map) []string {
	var taints []string
	for _, taint := range tree.List(pool, "spec", "taints") {
		if tree.String(taint, "effect") == "NoExecute" {
			taints = append(taints, tree.JSON(taint))
		}
	}
	return taints
}
