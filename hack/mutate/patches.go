package main

// patch is a bug that no swap of an operator makes. Its old text must occur once in its file. None may survive.
type patch struct{ name, file, old, new string }

var patches = []patch{
	{
		"an error in the canary holds nothing", "internal/decide/rollout/ledger.go",
		"if s.isHeld {", "if false {",
	},
	{
		"approve --now lets pools pass their control plane", "internal/decide/rollout/gates.go",
		"if pool.AwaitsControlPlane {", "if pool.AwaitsControlPlane && !candidate.Overridden {",
	},
	{
		"the verdict ignores an unreadable file", "internal/decide/revoke/revoke.go",
		"case instance.Unreadable:", "case false:",
	},
	{
		"the verdict ignores an unreadable source", "internal/decide/revoke/use.go",
		"case u.wanted.Unreadable:", "case false:",
	},
}
