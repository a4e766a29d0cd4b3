package protocol

import "time"

const (
	// Namespace holds the agent and everything it reads, in the hosted cluster.
	Namespace = "gitsync-agent"
	// Name is that of the DaemonSet, its service account and its other fixed objects.
	Name = "gitsync-agent"

	// PayloadKey is where a revision's Secret holds the encoded Payload.
	PayloadKey = "payload"
	// AssignmentAnnotation holds an Assignment as JSON, on the Lease named after the Node.
	AssignmentAnnotation = "gitsync.hcp/assignment"
	// ReportAnnotation holds a Report as JSON. It is the only annotation that an agent may write.
	ReportAnnotation = "gitsync.hcp/report"

	// Heartbeat is how often an agent with nothing new to report renews its Lease.
	Heartbeat = time.Minute

	// KubeletCache is how long kubelet may go on using a pull secret after its file has changed.
	KubeletCache = 5 * time.Minute
)

// Assignment tells one node what to hold. A revision is named by its Secret; "" is none.
type Assignment struct {
	Pool    string `json:"pool"`
	NodeUID string `json:"nodeUID"`
	// Target is the revision that the node must hold.
	Target string `json:"target,omitzero"`
	// Stable is the revision that the pool has accepted. A node keeps the means to undo any other.
	Stable string `json:"stable,omitzero"`
	// Candidate is the revision being staged. A node that already matches it holds it instead of
	// Target; any other only compares.
	Candidate string `json:"candidate,omitzero"`
	// Revert says that the node's last target was given up: it must put its old files back.
	Revert bool `json:"revert,omitzero"`
	// LacksSyncer says that HyperShift's syncer passes this node by, so the agent writes the pull secret.
	LacksSyncer bool `json:"lacksSyncer,omitzero"`
	// PullSecretSeen is gitsync's own note of when the node's file first had the current pull secret.
	// It is kept only for an agent that does not report Report.ChecksKubelet.
	PullSecretSeen time.Time `json:"pullSecretSeen,omitzero"`
	// Since is when gitsync began to wait for an answer, by its own clock.
	Since time.Time `json:"since"`
}

// Report is a node's answer to its Assignment.
type Report struct {
	// NodeUID repeats the assignment's, so that a Node does not inherit the report of a namesake.
	NodeUID string `json:"nodeUID"`
	// Image is the one that the agent runs from.
	Image string `json:"image,omitzero"`
	// Holds is the revision that the node's files match.
	Holds string `json:"holds,omitzero"`
	// Awaits is the candidate, if taking it would change the node.
	Awaits string `json:"awaits,omitzero"`
	// PullSecretOf is a revision whose pull secret the node uses.
	PullSecretOf string `json:"pullSecretOf,omitzero"`
	// PullSecretWritten is a revision whose pull secret is in the file, while kubelet may still use the one before.
	PullSecretWritten string `json:"pullSecretWritten,omitzero"`
	// ChecksKubelet is unset in the reports of older agents, whose PullSecretOf speaks only of the file.
	ChecksKubelet bool `json:"checksKubelet,omitzero"`
	// Failed is the revision that the node could not take, and Error is why.
	Failed string `json:"failed,omitzero"`
	Error  string `json:"error,omitzero"`
}
