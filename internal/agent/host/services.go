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

	commandTimeout = 3 * time.Minute
)

// Runner runs a program of the node, named by its absolute path, and waits for it.
type Runner func(ctx context.Context, program string, args ...string) error

// Chroot returns the Runner for a real node whose / is mounted at root.
func Chroot(root string) Runner {
	return func(ctx context.Context, program string, args ...string) error {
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
	return func(ctx context.Context, program string, args ...string) error {
		return runCommand(exec.CommandContext(ctx, standIn, append([]string{path.Base(program)}, args...)...))
	}
}

func runCommand(cmd *exec.Cmd) error {
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	output = bytes.TrimSpace(output)
	if err != nil && len(output) > 0 {
		return fmt.Errorf("%w: %.200q", err, output)
	}
	return err
}

func (h *Host) run(ctx context.Context, program string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if err := h.opts.Run(ctx, program, args...); err != nil {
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
			err = h.run(ctx, systemctl, "restart", "crio.service")
		}
	case slices.Contains(changed, mirrorsPath):
		err = h.run(ctx, systemctl, "reload", "crio.service")
	}
	if err != nil {
		return err
	}
	return h.awaitHealth(ctx)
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

func (h *Host) awaitHealth(ctx context.Context) error {
	deadline := time.Now().Add(h.opts.HealthTimeout)
	// One at a time: given several units, is-active succeeds if any is active.
	for _, unit := range []string{"crio.service", "kubelet.service"} {
		for {
			err := h.run(ctx, systemctl, "is-active", unit)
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
