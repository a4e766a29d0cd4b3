package host

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	systemctl     = "/usr/bin/systemctl"
	updateCATrust = "/usr/bin/update-ca-trust"
	restorecon    = "/usr/sbin/restorecon"
	crictl        = "/usr/bin/crictl"

	crioUnit     = "crio.service"
	kubeletUnit  = "kubelet.service"
	crioEndpoint = "unix:///var/run/crio/crio.sock"

	commandTimeout = 3 * time.Minute
)

// Runner runs a program of the node, named by its absolute path, and returns what it printed.
type Runner func(ctx context.Context, program string, args ...string) ([]byte, error)

// Chroot returns the Runner for a real node whose / is mounted at root.
func Chroot(root string) Runner {
	return func(ctx context.Context, program string, args ...string) ([]byte, error) {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
		cmd.Dir = "/"
		// A systemctl that notices the chroot does nothing, and reports success.
		cmd.Env = []string{"PATH=/usr/sbin:/usr/bin", "SYSTEMD_IGNORE_CHROOT=1"}
		return runCommand(cmd)
	}
}

// StandIn returns a Runner for tests, which runs "standIn systemctl restart crio.service" in place
// of the node's own systemctl, and likewise for other programs.
func StandIn(standIn string) Runner {
	return func(ctx context.Context, program string, args ...string) ([]byte, error) {
		return runCommand(exec.CommandContext(ctx, standIn, append([]string{path.Base(program)}, args...)...))
	}
}

func runCommand(cmd *exec.Cmd) ([]byte, error) {
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	output = bytes.TrimSpace(output)
	if err != nil && len(output) > 0 {
		return nil, fmt.Errorf("%w: %.200q", err, output)
	}
	return output, err
}

func (h *Host) run(ctx context.Context, program string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if _, err := h.opts.Run(ctx, program, args...); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(append([]string{path.Base(program)}, args...), " "), err)
	}
	return nil
}

// relabel gives new files their SELinux labels.
func (h *Host) relabel(ctx context.Context, made []string) error {
	if len(made) == 0 || !h.fs.exists(selinuxPath) {
		return nil
	}
	return h.run(ctx, restorecon, made...)
}

// activate runs each follow-up that the changed files need, once, and checks the node's health.
func (h *Host) activate(ctx context.Context, changed []string) error {
	var err error
	switch {
	case slices.Contains(changed, ignitionTrustBundlePath) || slices.Contains(changed, extraTrustBundlePath):
		// CRI-O reads the trust store only as it starts. That covers the reload below.
		if err = h.updateTrustStore(ctx); err == nil {
			err = h.restartRuntime(ctx)
		}
	case slices.Contains(changed, mirrorsPath):
		err = h.run(ctx, systemctl, "reload", crioUnit)
	}
	if err != nil {
		return err
	}
	return h.awaitHealth(ctx)
}

// restartRuntime restarts CRI-O and with it kubelet, whose unit requires it. It also has to work after
// a restart that failed, when the old files are back.
func (h *Host) restartRuntime(ctx context.Context) error {
	// systemd refuses to start a unit that has reached its start limit.
	if err := h.run(ctx, systemctl, "reset-failed", crioUnit, kubeletUnit); err != nil {
		return err
	}
	if err := h.run(ctx, systemctl, "restart", crioUnit); err != nil {
		return err
	}
	// A restart takes along only a kubelet that is running, and a failed one has left it stopped.
	return h.run(ctx, systemctl, "start", "--no-block", kubeletUnit)
}

func (h *Host) updateTrustStore(ctx context.Context) error {
	unitErr := h.run(ctx, systemctl, "restart", "coreos-update-ca-trust.service")
	if unitErr == nil {
		return nil
	}
	if err := h.run(ctx, updateCATrust); err != nil {
		return fmt.Errorf("%w; %w", unitErr, err)
	}
	return nil
}

// awaitHealth asks the runtime a question too, since a unit is active even while its process hangs.
func (h *Host) awaitHealth(ctx context.Context) error {
	deadline := time.Now().Add(h.opts.HealthTimeout)
	for _, check := range [][]string{
		// One at a time: given several units, is-active succeeds if any is active.
		{systemctl, "is-active", crioUnit},
		{crictl, "--runtime-endpoint=" + crioEndpoint, "--timeout=5s", "info"},
		{systemctl, "is-active", kubeletUnit},
	} {
		for {
			err := h.run(ctx, check[0], check[1:]...)
			if err == nil {
				break
			}
			if ctx.Err() != nil || time.Now().After(deadline) {
				return err
			}
			time.Sleep(min(time.Second, h.opts.HealthTimeout))
		}
	}
	return nil
}
