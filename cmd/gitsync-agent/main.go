// Command gitsync-agent delivers CAs, pull secrets, mirrors and SSH keys to the node it runs on,
// with no reboot. gitsync installs it in a hosted cluster as a DaemonSet.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/host"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

// version is set with -ldflags "-X main.version=...".
var version = "devel"

type options struct {
	node, hostRoot, kubeconfig, image, standIn string
	interval, healthTimeout, kubeletCache      time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.node, "node", "", "`name` of this Node (required)")
	flag.StringVar(&o.hostRoot, "host-root", "", "`directory` where the node's / is mounted (required)")
	flag.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: the pod's service account)")
	flag.StringVar(&o.image, "image", "", "`image` that this agent runs from, for its report")
	flag.StringVar(&o.standIn, "command-stand-in", "",
		"for tests: a `program` that is given each host command, such as systemctl, in place of running it")
	flag.DurationVar(&o.interval, "interval", 10*time.Second, "how often to compare the node's files again")
	flag.DurationVar(&o.healthTimeout, "health-timeout", 90*time.Second,
		"how long CRI-O and kubelet have to be healthy after a change")
	flag.DurationVar(&o.kubeletCache, "kubelet-cache", protocol.KubeletCache,
		"how long kubelet may go on using a pull secret after its file has changed")
	printVersion := flag.Bool("version", false, "print the version and exit")
	flag.Parse()
	if *printVersion {
		fmt.Println("gitsync-agent", version)
		return
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "gitsync-agent:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case o.node == "" || o.hostRoot == "":
		return errors.New("--node and --host-root are required")
	case o.interval <= 0 || o.healthTimeout <= 0:
		return errors.New("--interval and --health-timeout must be positive")
	case o.kubeletCache < 0:
		return errors.New("--kubelet-cache must not be negative")
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	log.Info("Starting", "version", version, "node", o.node)

	runner := host.Chroot(o.hostRoot)
	if o.standIn != "" {
		runner = host.StandIn(o.standIn)
	}
	node, err := host.Open(host.Options{
		Root: o.hostRoot, Run: runner, HealthTimeout: o.healthTimeout, KubeletCache: o.kubeletCache, Log: log,
	})
	if err != nil {
		return err
	}
	defer node.Close()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// Undo a change that a crash cut short, before anything else can fail.
	// If that fails, the agent's loop tries again and reports an error that lasts.
	if _, err := node.Recover(context.WithoutCancel(ctx)); err != nil {
		log.Error("Cannot recover", "error", err)
	}

	config, err := loadConfig(o.kubeconfig)
	if err != nil {
		return err
	}
	config.UserAgent = "gitsync-agent/" + version
	cluster, err := agent.NewCluster(config, o.node, log)
	if err != nil {
		return err
	}
	(&agent.Agent{Host: node, Cluster: cluster, Image: o.image, Interval: o.interval, Log: log}).Run(ctx)
	return nil
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		return rest.InClusterConfig()
	}
	return clientcmd.BuildConfigFromFlags("", kubeconfig)
}
