package main

import (
	"crypto/sha3"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const (
	namespace = "clusters"
	release   = "releases.example.com/openshift/ocp-image:4.19.10-multi"
	// sharedFile holds the pull secret of a fleet whose clusters share one.
	sharedFile = "clusters/shared/pull-secret.yaml"
)

// layout is how a repository declares its fleet.
type layout int

const (
	// plain: a directory per cluster with a HostedCluster, three NodePools, two Secrets and a ConfigMap, one to a file.
	plain layout = iota
	// kustomized: the same, with a kustomization in each directory.
	kustomized
	// charted: the same objects from one Helm chart, with a values file per cluster.
	charted
	// sharing: plain, but all clusters name one pull secret, and each has a Secret for its identity provider instead.
	sharing
)

func (l layout) profile() string {
	const common = "apiVersion: gitsync.hcp/v1\nkind: Profile\ninPlace: {preflight: false}\n"
	if l == charted {
		return common + "charts: [{chart: chart, each: clusters/*/values.yaml}]\n"
	}
	return common + "roots: [clusters/*]\n"
}

// secretOf returns the Secret that a one-Secret commit changes in a cluster, with its file and that file's text.
func (l layout) secretOf(cluster string, generation int) (name, file, text string) {
	directory := "clusters/" + cluster + "/"
	switch l {
	case charted:
		return cluster + "-pull-secret", directory + "values.yaml", "pullSecret: " + auths(cluster, generation) + "\n"
	case sharing:
		users := b64([]byte("admin:$2y$05$" + b64(filler(fmt.Sprint(cluster, generation), 39))))
		return cluster + "-users", directory + "users.yaml",
			header("v1", "Secret", cluster+"-users", cluster) + "data:\n  htpasswd: " + users + "\n"
	}
	return cluster + "-pull-secret", directory + "pull-secret.yaml", pullSecret(cluster, auths(cluster, generation))
}

func clusterName(i int) string { return fmt.Sprintf("hc-%04d", i) }

func filler(seed string, size int) []byte { return sha3.SumSHAKE256([]byte(seed), size) }

func b64(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

func header(apiVersion, kind, name, cluster string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n  namespace: %s\n"+
		"  labels:\n    fleet.example.com/cluster: %s\n", apiVersion, kind, name, namespace, cluster)
}

func writeFleet(repo *testenv.Repo, clusters int, how layout) {
	repo.Write("gitsync.yaml", how.profile())
	switch how {
	case charted:
		repo.Write("chart/Chart.yaml", "apiVersion: v2\nname: cluster\nversion: 1.0.0\n")
		templates := manifestsOf("{{ .Release.Name }}", "us-east-1")
		templates["pull-secret.yaml"] = pullSecret("{{ .Release.Name }}", "{{ .Values.pullSecret }}")
		for file, text := range templates {
			repo.Write("chart/templates/"+file, text)
		}
	case sharing:
		repo.Write(sharedFile, pullSecret("shared", auths("shared", 0)))
	}
	for i := range clusters {
		name := clusterName(i)
		_, secretFile, secret := how.secretOf(name, 0)
		repo.Write(secretFile, secret)
		if how == charted {
			continue
		}
		files := manifestsOf(name, []string{"us-east-1", "us-east-2", "us-west-2", "eu-west-1"}[i%4])
		switch how {
		case kustomized:
			listed := strings.Join(slices.Sorted(maps.Keys(files)), ", ")
			files["kustomization.yaml"] = "resources: [pull-secret.yaml, " + listed + "]\n"
		case sharing:
			cluster := strings.Replace(files["hostedcluster.yaml"], name+"-pull-secret", "shared-pull-secret", 1)
			files["hostedcluster.yaml"] = cluster + fmt.Sprintf(identityProvider, name)
		}
		for file, text := range files {
			repo.Write("clusters/"+name+"/"+file, text)
		}
	}
}

// manifestsOf returns a cluster's files, but for the Secret that commits change.
func manifestsOf(name, region string) map[string]string {
	files := map[string]string{
		"hostedcluster.yaml":  hostedCluster(name, region),
		"ssh-key.yaml":        sshKey(name),
		"kubelet-config.yaml": header("v1", "ConfigMap", name+"-kubelet", name) + kubeletConfig,
	}
	for _, zone := range zones {
		files["nodepool-"+zone+".yaml"] = nodePool(name, zone)
	}
	return files
}

var zones = []string{"a", "b", "c"}

const identityProvider = `  configuration:
    oauth:
      identityProviders:
      - {name: local, type: HTPasswd, htpasswd: {fileData: {name: %s-users}}}
`

func subnet(cluster, zone string) string {
	return fmt.Sprintf("subnet-%x", filler(cluster+zone, 9))[:24]
}

func hostedCluster(name, region string) string {
	var roles, services string
	const roleNames = "controlPlaneOperator imageRegistry ingress kubeCloudController network " +
		"nodePoolManagement storage"
	for role := range strings.FieldsSeq(roleNames) {
		roles += fmt.Sprintf("        %sARN: arn:aws:iam::123456789012:role/%s-%[1]s\n", role, name)
	}
	published := [][2]string{
		{"APIServer", "LoadBalancer"}, {"OAuthServer", "Route"}, {"Konnectivity", "Route"}, {"Ignition", "Route"},
	}
	for _, service := range published {
		services += fmt.Sprintf("  - service: %s\n    servicePublishingStrategy:\n      type: %s\n",
			service[0], service[1])
	}
	return header("hypershift.openshift.io/v1beta1", "HostedCluster", name, name) + fmt.Sprintf(`spec:
  release:
    image: %[1]s
  infraID: %[2]s
  issuerURL: https://oidc.example.com/%[2]s
  controllerAvailabilityPolicy: HighlyAvailable
  pullSecret:
    name: %[2]s-pull-secret
  sshKey:
    name: %[2]s-ssh-key
  dns:
    baseDomain: example.com
    publicZoneID: Z%[3]X
    privateZoneID: Z%[4]X
  networking:
    networkType: OVNKubernetes
    machineNetwork:
    - cidr: 10.0.0.0/16
    clusterNetwork:
    - cidr: 10.132.0.0/14
    serviceNetwork:
    - cidr: 172.31.0.0/16
  etcd:
    managementType: Managed
    managed:
      storage:
        type: PersistentVolume
        persistentVolume:
          size: 8Gi
          storageClassName: gp3-csi
  platform:
    type: AWS
    aws:
      region: %[5]s
      endpointAccess: Public
      cloudProviderConfig:
        vpc: vpc-%[6]x
        zone: %[5]sa
        subnet:
          id: %[7]s
      resourceTags:
      - key: cost-center
        value: platform
      rolesRef:
%[8]s  services:
%[9]s`, release, name, filler(name+"public", 10), filler(name+"private", 10), region,
		filler(name+"vpc", 8), subnet(name, "a"), roles, services)
}

func nodePool(name, zone string) string {
	return header("hypershift.openshift.io/v1beta1", "NodePool", name+"-"+zone, name) + fmt.Sprintf(`spec:
  clusterName: %[1]s
  replicas: 2
  arch: amd64
  release:
    image: %[2]s
  management:
    autoRepair: true
    upgradeType: Replace
  config:
  - name: %[1]s-kubelet
  platform:
    type: AWS
    aws:
      instanceType: m6i.xlarge
      instanceProfile: %[1]s-worker
      rootVolume:
        size: 120
        type: gp3
      subnet:
        id: %[3]s
`, name, release, subnet(name, zone))
}

// auths returns the content of a pull secret, in base64.
func auths(name string, generation int) string {
	var entries []string
	for i := range 4 {
		auth := b64(append([]byte("robot:"), filler(fmt.Sprint(name, i, generation), 444)...))
		entries = append(entries, fmt.Sprintf(`"registry%d.example.com": {"auth": "%s"}`, i, auth))
	}
	return b64([]byte(`{"auths": {` + strings.Join(entries, ", ") + "}}"))
}

func pullSecret(name, auths string) string {
	return header("v1", "Secret", name+"-pull-secret", name) +
		"type: kubernetes.io/dockerconfigjson\ndata:\n  .dockerconfigjson: " + auths + "\n"
}

func sshKey(name string) string {
	key := append([]byte("\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20"), filler(name+"ssh", 32)...)
	line := "ssh-ed25519 " + b64(key) + " core@example.com\n"
	return header("v1", "Secret", name+"-ssh-key", name) +
		"type: Opaque\ndata:\n  id_rsa.pub: " + b64([]byte(line)) + "\n"
}

const kubeletConfig = `data:
  config: |
    apiVersion: machineconfiguration.openshift.io/v1
    kind: KubeletConfig
    metadata:
      name: max-pods
    spec:
      kubeletConfig:
        maxPods: 250
`
