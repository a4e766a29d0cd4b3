package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// The conditions that HyperShift reports of a healthy cluster and pool on AWS. Those with a ! are false.
const (
	clusterConditions = `ValidAWSIdentityProvider AWSDefaultSecurityGroupCreated !ClusterVersionProgressing
		ClusterVersionAvailable ClusterVersionSucceeding ClusterVersionUpgradeable ClusterVersionReleaseAccepted
		ClusterVersionRetrievedUpdates !Degraded EtcdAvailable KubeAPIServerAvailable InfrastructureReady
		ExternalDNSReachable ValidHostedControlPlaneConfiguration ValidReleaseInfo ValidIDPConfiguration Available
		ValidConfiguration SupportedHostedCluster ValidProxyConfiguration IgnitionEndpointAvailable
		ReconciliationActive ValidReleaseImage !Progressing PlatformCredentialsFound ValidOIDCConfiguration
		ReconciliationSucceeded ValidAWSKMSConfig AWSEndpointAvailable AWSEndpointServiceAvailable`
	poolConditions = `!AutoscalingEnabled UpdateManagementEnabled ValidReleaseImage ValidArchPlatform
		ReconciliationActive SupportedVersionSkew ValidMachineConfig !UpdatingConfig !UpdatingVersion
		ValidGeneratedPayload ReachedIgnitionEndpoint AllMachinesReady AllNodesHealthy ValidPlatformImage
		AWSSecurityGroupAvailable ValidTuningConfig !UpdatingPlatformMachineTemplate AutorepairEnabled Ready`
)

// reportStatus gives every cluster and pool the status of one that has been running for a while.
// It is a stand-in for the operator that writes once, so that the machine is left to what is measured.
func (s *stage) reportStatus() {
	s.forEachCluster(func(i int, name string) error {
		err := s.patchStatus(standin.HostedClusters, name, clusterStatus(name, bornAt(i)))
		for z, zone := range zones {
			if err == nil {
				err = s.patchStatus(standin.NodePools, name+"-"+zone, poolStatus(i, z, true))
			}
		}
		return err
	})
}

// bornAt gives each cluster another time. Real ones have few in common, so little of their status can be shared in memory.
func bornAt(cluster int) time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(cluster) * 7 * time.Minute)
}

func (s *stage) forEachCluster(do func(i int, name string) error) {
	var workers errgroup.Group
	workers.SetLimit(4)
	for i := range s.clusters {
		workers.Go(func() error { return do(i, clusterName(i)) })
	}
	s.Must(workers.Wait())
}

func (s *stage) patchStatus(resource schema.GroupVersionResource, name string, status tree.Map) error {
	patch := []byte(tree.JSON(tree.Map{"status": status}))
	options := metav1.PatchOptions{FieldManager: "hypershift-operator-manager"}
	_, err := s.dynamic.Resource(resource).Namespace(namespace).
		Patch(context.Background(), name, types.MergePatchType, patch, options, "status")
	return err
}

func clusterStatus(name string, born time.Time) tree.Map {
	var history []any
	for age, version := range []string{"4.19.10", "4.19.7", "4.19.3"} {
		at := born.AddDate(0, -age, 0)
		history = append(history, tree.Map{
			"state": "Completed", "version": version, "image": strings.Replace(release, "4.19.10", version, 1),
			"startedTime": at, "completionTime": at.Add(20 * time.Minute), "verified": false,
		})
	}
	host := fmt.Sprintf("%x.elb.us-east-1.amazonaws.com", filler(name, 24))
	return tree.Map{
		"conditions": conditions(clusterConditions, born),
		"version": tree.Map{
			"desired": tree.Map{"version": "4.19.10", "image": release}, "history": history,
			"observedGeneration": 3, "availableUpdates": []any{},
		},
		"controlPlaneEndpoint":     tree.Map{"host": host, "port": 6443},
		"ignitionEndpoint":         "ignition-server-clusters-" + name + ".apps.example.com",
		"oauthCallbackURLTemplate": "https://oauth-clusters-" + name + ".apps.example.com:443/oauth2callback/[name]",
		"kubeadminPassword":        tree.Map{"name": name + "-kubeadmin-password"},
		"payloadArch":              "Multi",
		"platform":                 tree.Map{"aws": tree.Map{"defaultWorkerSecurityGroupID": fmt.Sprintf("sg-%x", filler(name, 8))}},
	}
}

func conditions(names string, since time.Time) (all []any) {
	for i, name := range strings.Fields(names) {
		name, isFalse := strings.CutPrefix(name, "!")
		all = append(all, tree.Map{
			"type": name, "status": map[bool]string{false: "True", true: "False"}[isFalse], "reason": "AsExpected",
			"message": name + " is as expected", "observedGeneration": 1,
			"lastTransitionTime": since.Add(time.Duration(i/4) * 3 * time.Second),
		})
	}
	return all
}
