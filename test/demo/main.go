// Command demo runs gitsync against a real API server on loopback, and shows a rotation, a rollout and a staged upgrade.
package main

import (
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

type demo struct {
	*testenv.Program
	repo        *testenv.Repo
	service     testenv.Service
	programs    map[string]string
	environment []string
}

func main() {
	stay := flag.Bool("stay", false, "keep running until interrupted")
	flag.Parse()
	d := &demo{Program: testenv.NewProgram()}

	say("Starting a real kube-apiserver and etcd on loopback.",
		"No HyperShift operator and no nodes run here: "+
			"a small stand-in writes the copies and the status that the operator would.")
	server, kubeconfig, _ := d.StartManagementCluster(standin.CRDs()...)
	// The same server stands in for the hosted clusters, in which gitsync looks for copies and for Nodes of no pool.
	options := standin.Options{
		Namespace: "clusters", NodeTime: 2 * time.Second, UpgradeTime: 3 * time.Second,
		Machines: true, Kubeconfig: server.Kubeconfig,
	}
	operator, stop := standin.Start(server.Config, options)
	d.Cleanup(stop)
	servers, err := testenv.ServerBinaries()
	d.Must(err)
	d.programs = map[string]string{
		"gitsync": filepath.Join(testenv.Top(), "bin", "gitsync"),
		"kubectl": filepath.Join(servers, "kubectl"),
	}

	say("Making a repository from examples/repo-layout, with its pull secrets encrypted by SOPS, " +
		"and starting gitsync run.")
	identity, recipient := testenv.NewAgeKey(d)
	keyFile := filepath.Join(d.TempDir(), "age.key")
	d.Must(os.WriteFile(keyFile, []byte(identity), 0o600))
	d.environment = []string{
		"KUBECONFIG=" + kubeconfig, "SOPS_AGE_KEY_FILE=" + keyFile, "HOME=" + d.TempDir(), "TERM=" + os.Getenv("TERM"),
	}
	d.repo = testenv.NewRepo(d)
	d.repo.Copy(filepath.Join(testenv.Top(), "examples", "repo-layout"), ".")
	d.repo.Replace("gitsync.yaml", "preflight: true", "preflight: false # The demo calls no registry.")
	auth := func(password string) string { return base64.StdEncoding.EncodeToString([]byte("example:" + password)) }
	// While lab had the same credential, prod's old one could not be revoked.
	d.repo.Replace("clusters/lab/pull-secret.yaml", auth("not-a-real-password"), auth("lab"))
	const secretFile = "clusters/prod/pull-secret.yaml"
	plain := d.repo.Read(secretFile)
	for _, file := range []string{secretFile, "clusters/lab/pull-secret.yaml"} {
		d.repo.Write(file, testenv.EncryptYAML(d, recipient, d.repo.Read(file)))
	}
	commit := d.repo.Commit("Add the fleet")
	d.service = d.StartService(d.command("gitsync", "run", "--interval", "500ms"))
	d.awaitSettled(commit)
	d.Await("the pools to come up", func() bool {
		payloads := operator.Payloads("prod", "prod-web")
		return len(payloads) == 2 && !slices.Contains(payloads, "")
	})
	showPools := func() {
		d.show("kubectl", "get", "nodepools", "-n", "clusters",
			"-o", "custom-columns=NAME:.metadata.name,NODES:.status.replicas,TYPE:.spec.platform.aws.instanceType")
	}
	showPools()

	say("1. Rotating the pull secret of prod.")
	rotated := strings.Replace(plain, auth("not-a-real-password"), auth("rotated"), 1)
	d.repo.Write(secretFile, testenv.EncryptYAML(d, recipient, rotated))
	d.show("gitsync", "plan")
	commit = d.repo.Commit("Rotate the pull secret")
	d.Await("new nodes to get the new pull secret", func() bool {
		payloads := operator.Payloads("prod", "prod-web")
		isStale := func(payload string) bool { return !strings.Contains(payload, auth("rotated")) }
		return len(payloads) == 2 && !slices.ContainsFunc(payloads, isStale)
	})
	d.awaitSettled(commit)
	say("Committed. gitsync wrote the Secret, saw the copy converge, "+
		"repaired the boot tokens and restarted ignition-server.",
		fmt.Sprintf("Rollouts so far: %d. The offline plan assumed HyperShift's pull secret syncer on the nodes; "+
			"none runs here, and status says so.",
			operator.Rollouts("prod-web")+operator.Rollouts("prod-batch")))
	d.show("gitsync", "status", "prod")

	say("2. Changing the instance type of both pools of prod, and scaling lab.")
	d.repo.Replace("clusters/prod/web.yaml", "m6i.large", "m7i.large")
	d.repo.Replace("clusters/prod/batch.yaml", "c6i.xlarge", "c7i.xlarge")
	d.repo.Replace("bases/kubevirt/workers.yaml", "replicas: 2", "replicas: 3")
	d.show("gitsync", "plan")
	commit = d.repo.Commit("Move to newer instances")
	say("Committed. Following the rollouts to their end.")
	d.awaitSettled(commit)
	showPools()
	say("Every machine is now newer than the boot payload, which completes the rotation.")
	d.Await("the rotation to end", func() bool {
		return strings.Contains(d.service.Get("/status.json"), `"revocable":true`)
	})
	d.show("gitsync", "status", "Secret/clusters/prod-pull-secret")
	d.show("kubectl", "get", "events", "-n", "clusters", "--sort-by", ".lastTimestamp",
		"-o", "custom-columns=OBJECT:.involvedObject.name,REASON:.reason,MESSAGE:.message")

	d.stagedUpgrade()

	if *stay {
		say("The demo stays up until you press Ctrl-C. The status page is at "+d.service.URL,
			"To commit changes of your own, in another terminal:")
		fmt.Printf("  cd %s\n  export KUBECONFIG=%s SOPS_AGE_KEY_FILE=%s\n  export PATH=%s:%s:$PATH\n",
			d.repo.Dir, kubeconfig, keyFile, filepath.Dir(d.programs["gitsync"]), servers)
		select {}
	}
	say("Cleaning up. To keep the demo running, with its status page: make demo STAY=1")
	d.Exit(0)
}

func say(lines ...string) {
	fmt.Printf("\n== %s\n", strings.Join(lines, "\n   "))
}

func (d *demo) command(program string, arguments ...string) *exec.Cmd {
	command := exec.Command(d.programs[program], arguments...)
	command.Dir, command.Env = d.repo.Dir, d.environment
	return command
}

func (d *demo) show(program string, arguments ...string) {
	shown, _, _ := strings.Cut(strings.Join(arguments, " "), " -o custom-columns")
	fmt.Printf("\n$ %s %s\n", program, shown)
	command := d.command(program, arguments...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	d.Must(command.Run())
}

// awaitSettled waits until the commit is applied and nothing is under way.
func (d *demo) awaitSettled(commit string) {
	d.Await("the commit to be applied", func() bool {
		var current status.Status
		if json.Unmarshal([]byte(d.service.Get("/status.json")), &current) != nil {
			return false
		}
		if current.Errors() > 0 {
			d.show("gitsync", "status")
			d.Fatalf("the commit failed")
		}
		settled := current.Totals[status.InSync] + current.Totals[status.Partial]
		return current.Commit == commit && settled == len(current.Clusters)
	})
}
