// Package importer writes a repository for the hosted clusters that a management cluster already runs.
//
// It only reads the cluster. No Secret or password is written unless it is encrypted, no file is overwritten, and whatever is left
// out is listed. Applying the result changes nothing but gitsync's label.
package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/schema"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/internal/repo/scaffold"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// Options say what to import.
type Options struct {
	// Namespaces, if any, are the only ones to look at.
	Namespaces []string
	// AgeRecipients can decrypt the Secrets. Without any, Secrets are left out.
	AgeRecipients []string
}

// Repository is what an import comes to.
type Repository struct {
	Files                    map[string][]byte
	Clusters, Pools, Sources int
	LeftOut                  []scaffold.Omission
}

type importer struct {
	Repository
	cluster *live.Cluster
	options Options
	schemas map[string]*schema.Schema
	// directories holds where each cluster goes.
	directories map[fleet.ID]string
}

// Read makes a repository of what a management cluster holds.
func Read(ctx context.Context, cluster *live.Cluster, options Options) (*Repository, error) {
	if _, err := keysOf(options.AgeRecipients); err != nil {
		return nil, err
	}
	if served, err := cluster.Objects.WatchFleet(ctx); err != nil {
		return nil, err
	} else if !served {
		return nil, errors.New("the cluster has no HyperShift CRDs; check --kubeconfig and --context")
	}
	i := &importer{Repository: Repository{Files: map[string][]byte{}}, cluster: cluster, options: options}
	if err := i.loadSchemas(ctx); err != nil {
		return nil, err
	}
	members := i.chooseMembers()
	for _, member := range members {
		if err := i.add(member, i.directories[member.Cluster()]); err != nil {
			return nil, err
		}
	}
	if err := i.addSources(ctx, members); err != nil {
		return nil, err
	}
	return &i.Repository, i.addProfile(ctx, members)
}

func (i *importer) loadSchemas(ctx context.Context) error {
	crds, err := live.InstalledSchemas(ctx, i.cluster.Config)
	if err != nil {
		return err
	}
	i.schemas = map[string]*schema.Schema{}
	for _, kind := range []string{hypershift.HostedCluster, hypershift.NodePool} {
		if i.schemas[kind], err = schema.For(kind, crds, ""); err != nil {
			return fmt.Errorf("the CRD of %s tells its defaults, and cannot be read: %w; allow get on it", kind, err)
		}
	}
	return nil
}

func (i *importer) leaveOut(id fleet.ID, why string) {
	i.LeftOut = append(i.LeftOut, scaffold.Omission{Place: id.String(), Why: why})
}

func (i *importer) leaveOutField(id fleet.ID, field tree.Path, why string) {
	i.LeftOut = append(i.LeftOut, scaffold.Omission{Place: id.String() + " " + field.String(), Why: why})
}

// chooseMembers returns the clusters, then their pools, and gives each cluster a directory.
func (i *importer) chooseMembers() (members []*fleet.Object) {
	all, namesakes := i.cluster.Objects.All(), map[string]int{}
	maps.DeleteFunc(all, func(id fleet.ID, _ *fleet.Object) bool {
		isWanted := len(i.options.Namespaces) == 0 || slices.Contains(i.options.Namespaces, id.Namespace)
		return !isWanted || !id.IsCluster() && !id.IsPool()
	})
	for id := range all {
		if id.IsCluster() {
			namesakes[id.Name]++
		}
	}
	i.directories = map[fleet.ID]string{}
	for _, id := range slices.SortedFunc(maps.Keys(all), fleet.ID.Compare) {
		switch why := i.whyNot(all[id]); {
		case why != "":
			i.leaveOut(id, why)
		case id.IsCluster():
			i.directories[id] = path.Join("clusters", id.Name)
			if namesakes[id.Name] > 1 {
				i.directories[id] += "_" + id.Namespace
			}
			members, i.Clusters = append(members, all[id]), i.Clusters+1
		case i.directories[all[id].Cluster()] == "":
			i.leaveOut(id, "its HostedCluster is missing or left out")
		default:
			members, i.Pools = append(members, all[id]), i.Pools+1
		}
	}
	return members
}

func (i *importer) whyNot(object *fleet.Object) string {
	metadata := tree.Object(object.Content, "metadata")
	if metadata["deletionTimestamp"] != nil {
		return "it is being deleted"
	}
	if owner := tree.String(metadata, "labels", state.InstanceLabel); owner != "" && owner != i.cluster.Instance {
		return fmt.Sprintf("the gitsync instance %q manages it; import with --instance %[1]s", owner)
	}
	if controller := hypershift.ControllerOf(object.Content); controller != "" {
		return controller + " controls it; commit that in its place"
	}
	return ""
}

// addSources adds each Secret and ConfigMap once: beside the cluster that uses it, or in shared if several do.
func (i *importer) addSources(ctx context.Context, members []*fleet.Object) error {
	directories, generated := map[fleet.ID]string{}, map[fleet.ID]bool{}
	for _, member := range members {
		own := i.directories[member.Cluster()]
		for _, reference := range hypershift.References(member.Content) {
			id := fleet.NewID(reference.Kind, member.ID.Namespace, reference.Name)
			if known := directories[id]; known == "" {
				directories[id] = own
			} else if known != own {
				directories[id] = path.Join("shared", id.Namespace)
			}
			generated[id] = generated[id] || reference.IsGenerated(member.Content) && isNamedByOperator(member.Content, reference)
		}
	}
	ids := slices.SortedFunc(maps.Keys(directories), fleet.ID.Compare)
	if _, err := i.cluster.Objects.Follow(ctx, ids...); err != nil {
		return err
	}
	makers, err := i.findMakers(ctx, ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		object := i.cluster.Objects.Get(id)
		switch {
		case len(makers[id]) > 0:
			err = i.addMade(object, makers[id], directories[id])
		case object == nil:
			i.leaveOut(id, "a cluster refers to it, but it does not exist; create it")
		case generated[id] || isFilledByOperator(object.Content):
			i.leaveOut(id, "HyperShift fills it; keep it in your backups")
		default:
			err = i.addSource(object, directories[id])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addMade adds the makers of a Secret, and what the Secret has beside their keys. The Secret may be nil.
func (i *importer) addMade(secret *fleet.Object, makers []*fleet.Object, directory string) error {
	for _, maker := range makers {
		if err := i.addSource(maker, directory); err != nil {
			return err
		}
	}
	if secret == nil {
		return nil
	}
	switch own := ownPart(secret, makers); {
	case own == nil:
		i.leaveOut(secret.ID, "its "+makers[0].ID.Kind+" makes it")
	case lacksKeyOfType(own.Content):
		i.leaveOut(secret.ID, "its type needs a key that its "+makers[0].ID.Kind+" merges in; go on managing it as you do")
	default:
		return i.addSource(own, directory)
	}
	return nil
}

// addSource adds a Secret, a ConfigMap or a maker, which is written whole or not at all.
func (i *importer) addSource(object *fleet.Object, directory string) error {
	declared, _ := withoutDoubtfulMetadata(asDeclared(object.Content, nil), object.Content)
	switch hasNoKey := len(i.options.AgeRecipients) == 0; {
	case i.whyNot(object) != "":
		i.leaveOut(object.ID, i.whyNot(object))
	case hasNoKey && object.ID.Kind == hypershift.Secret:
		i.leaveOut(object.ID, "Secrets are written only encrypted; "+giveRecipient)
	case hasNoKey && len(credentialsIn(declared)) > 0:
		i.leaveOut(object.ID, holdsPassword+giveRecipient)
	default:
		i.Sources++
		return i.add(object, directory)
	}
	return nil
}

const (
	holdsPassword = "a password or a private key is written only encrypted; "
	giveRecipient = "give --age-recipient, or go on managing them as you do"
)

// add writes an object's file, with what is secret in it encrypted or left out.
func (i *importer) add(object *fleet.Object, directory string) error {
	declared, dropped := withoutDoubtfulMetadata(asDeclared(object.Content, i.schemas[object.ID.Kind]), object.Content)
	for _, field := range dropped {
		i.leaveOutField(object.ID, field, "it may hold a secret, or a hash of one; it stays on the live object")
	}
	credentials := credentialsIn(declared)
	if len(i.options.AgeRecipients) == 0 {
		for _, field := range credentials {
			declared = tree.Without(declared, field...)
			i.leaveOutField(object.ID, field, holdsPassword+giveRecipient)
		}
		credentials = nil
	}
	text, err := yaml.Marshal(declared)
	if err != nil {
		return fmt.Errorf("%s cannot be written as YAML", object.ID)
	}
	file := path.Join(directory, strings.ToLower(object.ID.Kind)+"-"+object.ID.Name)
	switch {
	case object.ID.Kind == hypershift.Secret:
		i.Files[file+secretSuffix], err = encrypt(text, secretFields, i.options.AgeRecipients)
	case len(credentials) > 0:
		i.Files[file+secretSuffix], err = encrypt(text, patternOf(credentials), i.options.AgeRecipients)
	default:
		i.Files[file+".yaml"] = text
	}
	return err
}

func (i *importer) addProfile(ctx context.Context, members []*fleet.Object) error {
	system, err := i.cluster.Core.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return i.cluster.Explain(err)
	}
	if err := i.cluster.Operator.Watch(ctx); err != nil {
		return err
	}
	settings := scaffold.Settings{Roots: []string{"clusters/*"}, ManagementCluster: string(system.UID)}
	if reports := i.cluster.Operator.Reports(); len(reports) == 1 {
		settings.OperatorVersion = reports[0].Version()
	}
	for _, member := range members {
		platform, known := hypershift.CanonicalPlatform(hypershift.Platform(member.Content))
		if known && !slices.Contains(settings.Platforms, platform) {
			settings.Platforms = append(settings.Platforms, platform)
		}
	}
	slices.Sort(settings.Platforms)
	for file := range i.Files {
		if strings.HasPrefix(file, "shared/") {
			settings.Roots = []string{"clusters/*", "shared"}
		}
	}
	i.Files[source.ProfileFile] = []byte(settings.Text())
	if len(i.options.AgeRecipients) > 0 {
		i.Files[".sops.yaml"] = sopsRules(i.options.AgeRecipients)
	}
	return nil
}
